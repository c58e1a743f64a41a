import { PAGE_BYTES } from "../../base/libc.js";
import type { Command, Context, Gpu, Graph, GraphNode } from "../command.js";
import type { Driver, Event, HostMapping, Stream } from "../driver.js";
import { Engine } from "./engine.js";
import { decodeHandle, encodeHandle } from "./mapping.js";
import { type Allocation, Memory } from "./memory.js";
import type { CpuOptions, Faults } from "./options.js";
import { type CpuGraph, Planner } from "./plan.js";
import { FairPolicy, HostilePolicy } from "./policy.js";
import { Random } from "./random.js";
import { CpuStream, type Mark } from "./stream.js";
import { type CpuContext, refusal, Topology } from "./topology.js";
import { Starter } from "./work.js";

export type { BrokenPeer, CpuOptions, Faults } from "./options.js";

/** Devices made of host memory and the calling thread, which refuse what CUDA refuses. */
export function openCpu(options: CpuOptions): Driver {
  return new CpuDriver(options);
}

interface CpuEvent extends Event {
  readonly timed: boolean;
  latest: Mark | undefined;
  destroyed: boolean;
}

class CpuDriver implements Driver {
  readonly backend = "cpu";
  readonly version = "CPU devices";
  readonly gpus: readonly Gpu[];
  private readonly faults: Faults;
  private readonly topology: Topology;
  private readonly memory: Memory;
  private readonly planner: Planner;
  private readonly engine: Engine;
  private readonly graphs = new WeakSet<Graph>();
  private lastHandle = 0n;
  private closed = false;

  constructor(options: CpuOptions) {
    const random = options.seed === undefined ? undefined : new Random(options.seed);
    this.faults = options.faults ?? {};
    this.memory = new Memory(this.faults, random);
    this.topology = new Topology(options, this.memory.deviceLimit);
    this.gpus = this.topology.gpus;
    this.planner = new Planner(this.memory, this.faults.brokenPeers ?? []);
    const policy = random === undefined ? new FairPolicy() : new HostilePolicy(random);
    this.engine = new Engine(policy, new Starter(random, this.faults.illegalAddress));
  }

  openContext(gpu: Gpu, primary: boolean): Context {
    return this.usable(this.topology.open(gpu, primary));
  }

  closeContext(context: CpuContext): void {
    context.openings--;
  }

  freeBytes(context: CpuContext): number {
    return this.memory.freeBytes(this.usable(context).gpu);
  }

  enablePeer(context: CpuContext, peer: CpuContext): string | undefined {
    return this.topology.enablePeer(this.usable(context), this.usable(peer));
  }

  disablePeer(context: CpuContext, peer: CpuContext): void {
    this.usable(context).peers.delete(peer);
  }

  allocate(context: CpuContext, bytes: number, exportable: boolean): number {
    return this.memory.allocate(this.usable(context), bytes, exportable).address;
  }

  free(_context: Context, address: number): void {
    this.release(this.memory.startingAt(address, "allocated"));
  }

  allocatePinned(context: CpuContext, bytes: number): HostMapping {
    this.usable(context);
    const { address } = this.memory.allocate(undefined, bytes, false);
    return { host: address, address };
  }

  freePinned(_context: Context, mapping: HostMapping): void {
    this.release(this.memory.startingAt(mapping.address, "pinned"));
  }

  registerHost(context: CpuContext, host: number, bytes: number): HostMapping {
    this.usable(context);
    if (host % PAGE_BYTES !== 0) throw refusal("memory to pin must start on a page boundary");
    return { host, address: this.memory.register({ address: host, bytes }).address };
  }

  unregisterHost(_context: Context, mapping: HostMapping): void {
    this.release(this.memory.startingAt(mapping.address, "registered"));
  }

  adopt(context: CpuContext, address: number, bytes: number, kind: "device" | "pinned"): () => void {
    const allocation = this.memory.adopt(this.usable(context), { address, bytes }, kind);
    return () => this.release(allocation);
  }

  exportMemory(context: CpuContext, address: number): Uint8Array {
    const { file } = this.memory.startingAt(address, "allocated").mapping;
    if (file === undefined) throw refusal("the memory was not allocated as exportable");
    return encodeHandle(file, this.usable(context).gpu.ordinal);
  }

  importMemory(context: CpuContext, handle: Uint8Array): number {
    const { ordinal } = this.usable(context).gpu;
    const exported = decodeHandle(handle);
    if (this.faults.refuseIpc) throw refusal("IPC is not available between these processes");
    if (exported.pid === process.pid) throw refusal("a process cannot open its own IPC handle");
    if (!this.topology.hasPath(ordinal, exported.ordinal)) {
      throw refusal(`device ${ordinal} has no peer path to the exported memory on device ${exported.ordinal}`);
    }
    return this.memory.import(context, exported).address;
  }

  closeImport(_context: Context, address: number): void {
    this.release(this.memory.startingAt(address, "imported"));
  }

  createStream(context: CpuContext, device: number, name: string): Stream {
    return new CpuStream(this.usable(context), device, name, ++this.lastHandle);
  }

  destroyStream(stream: CpuStream): void {
    stream.destroyed = true;
  }

  enqueue(stream: CpuStream, command: Command): void {
    this.checkAlive(stream);
    if (command.kind === "replay") {
      const graph = command.graph as CpuGraph;
      if (!this.graphs.has(graph)) throw refusal("the graph was destroyed");
      if (!graph.allocations.every((allocation) => allocation.live)) throw refusal("the graph uses freed memory");
      this.engine.run(stream, graph);
    } else if (command.kind === "native") {
      // A CPU library has no stream to queue on and works at once, so what comes before it must have run.
      this.engine.advanceUntil(() => stream.front === undefined);
      this.checkAlive(stream);
      command.run(stream.handle);
    } else {
      this.engine.run(stream, this.planner.plan(stream.context, command));
    }
  }

  stamp(stream: CpuStream, address: number, value: number): void {
    this.checkAlive(stream);
    this.engine.stamp(stream, this.memory.resolve({ address, bytes: 4 }, stream.context), address, value);
  }

  createEvent(context: CpuContext, timed: boolean): CpuEvent {
    return { context: this.usable(context), timed, latest: undefined, destroyed: false };
  }

  destroyEvent(event: CpuEvent): void {
    event.destroyed = true;
  }

  record(stream: CpuStream, event: CpuEvent): void {
    this.checkAlive(stream);
    this.checkAlive(event);
    if (event.context !== stream.context) throw refusal("the event and the stream belong to different contexts");
    event.latest = this.engine.record(stream, event.timed);
  }

  wait(stream: CpuStream, event: CpuEvent): void {
    this.checkAlive(stream);
    this.checkAlive(event);
    if (event.latest !== undefined) this.engine.wait(stream, event.latest);
  }

  query(event: CpuEvent): boolean {
    this.checkAlive(event);
    return event.latest === undefined || this.engine.isReported(event.latest);
  }

  elapsedMs(start: CpuEvent, end: CpuEvent): number {
    if (start.context !== end.context) throw refusal("the events belong to different contexts");
    return this.timeOf(end) - this.timeOf(start);
  }

  advance(): void {
    this.engine.advance();
  }

  createGraph(nodes: readonly GraphNode[]): Graph {
    for (const node of nodes) this.usable(node.context);
    const graph = this.planner.planGraph(nodes);
    this.graphs.add(graph);
    return graph;
  }

  destroyGraph(graph: Graph): void {
    this.graphs.delete(graph);
  }

  close(): void {
    this.closed = true;
    this.engine.abandonWork();
  }

  private usable(context: Context): CpuContext {
    if (this.engine.lost !== undefined) throw this.engine.lost;
    if (this.closed || (context as CpuContext).openings <= 0) throw refusal("the context was closed");
    return context as CpuContext;
  }

  private checkAlive(handle: CpuStream | CpuEvent): void {
    this.usable(handle.context);
    if (handle.destroyed) throw refusal("the stream or event was destroyed");
  }

  private timeOf(event: CpuEvent): number {
    this.checkAlive(event);
    const time = event.timed ? event.latest?.reachedAtMs : undefined;
    if (time === undefined) throw refusal("only a timed event that has been reached has a time");
    return time;
  }

  private release(allocation: Allocation): void {
    this.engine.advanceUntil(() => allocation.users === 0);
    this.memory.release(allocation);
  }
}
