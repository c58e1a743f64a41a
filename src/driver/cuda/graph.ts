import type { Copy, Dimensions, Graph, GraphNode } from "../command.js";
import { CU } from "./bindings.js";
import type { CudaContext } from "./context.js";
import { type LaunchTarget, launchFailure } from "./launcher.js";
import { cu, out, wideArray, wideOut } from "./library.js";
import type { CudaFunction } from "./modules.js";
import { check, checkRelease } from "./status.js";

/** Adds nodes one by one. Stream capture would be ruined by any other thread that waited for the context meanwhile. */
class GraphBuilder implements LaunchTarget {
  /** The CUDA nodes that end each node added so far. */
  private readonly ends: number[][] = [];
  /** The CUDA nodes that the next one follows. */
  private frontier: number[] = [];

  constructor(private readonly graph: number) {}

  add({ context, command, after }: GraphNode): void {
    const owner = context as CudaContext;
    owner.enter();
    this.frontier = [...new Set(after.flatMap((index) => this.ends[index]))];
    if (command.kind === "copy") this.copy(owner, command);
    else owner.launcher.run(this, command);
    this.ends.push(this.frontier);
  }

  launch(kernel: CudaFunction, grid: Dimensions, block: Dimensions, sharedMemBytes: number, extra: number): void {
    const status = cu().cuGraphAddKernelNode_v2(out, this.graph, this.dependencies(), this.frontier.length, {
      func: kernel.handle,
      gridDimX: grid[0],
      gridDimY: grid[1],
      gridDimZ: grid[2],
      blockDimX: block[0],
      blockDimY: block[1],
      blockDimZ: block[2],
      sharedMemBytes,
      extra,
    });
    if (status !== 0) throw launchFailure(status, "cuGraphAddKernelNode", kernel, grid, block);
    this.frontier = [wideOut()];
  }

  /** Unified addresses tell CUDA where each end lives, so a peer copy needs nothing more. */
  private copy(context: CudaContext, { reads, writes }: Copy): void {
    const copy = {
      srcMemoryType: CU.MEMORYTYPE_UNIFIED,
      srcDevice: reads[0].address,
      dstMemoryType: CU.MEMORYTYPE_UNIFIED,
      dstDevice: writes[0].address,
      WidthInBytes: writes[0].bytes,
      Height: 1,
      Depth: 1,
    };
    check(
      cu().cuGraphAddMemcpyNode(out, this.graph, this.dependencies(), this.frontier.length, copy, context.handle),
      "cuGraphAddMemcpyNode",
    );
    this.frontier = [wideOut()];
  }

  private dependencies(): Uint32Array | null {
    return this.frontier.length > 0 ? wideArray(this.frontier) : null;
  }
}

export class CudaGraph implements Graph {
  /** An empty graph has no context to live in, and so no executable. */
  private readonly executable: { handle: number; context: CudaContext } | undefined;

  constructor(readonly nodes: readonly GraphNode[]) {
    if (nodes.length === 0) return;
    const context = nodes[0].context as CudaContext;
    context.enter();
    check(cu().cuGraphCreate(out, 0), "cuGraphCreate");
    const template = wideOut();
    try {
      const builder = new GraphBuilder(template);
      for (const node of nodes) builder.add(node);
      context.enter();
      check(cu().cuGraphInstantiateWithFlags(out, template, 0), "cuGraphInstantiate");
      this.executable = { handle: wideOut(), context };
    } finally {
      checkRelease(cu().cuGraphDestroy(template), "cuGraphDestroy");
    }
  }

  replay(streamHandle: number): void {
    if (this.executable) check(cu().cuGraphLaunch(this.executable.handle, streamHandle), "cuGraphLaunch");
  }

  destroy(): void {
    if (!this.executable) return;
    this.executable.context.enterToRelease();
    checkRelease(cu().cuGraphExecDestroy(this.executable.handle), "cuGraphExecDestroy");
  }
}
