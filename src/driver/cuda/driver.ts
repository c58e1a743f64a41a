import type { Command } from "../command.js";
import type { Driver } from "../driver.js";
import { CudaContext } from "./context.js";
import { CudaGraph } from "./graph.js";
import * as memory from "./memory.js";
import { listGpus, startDriver, versionName } from "./startup.js";
import { CudaEvent, CudaStream } from "./stream.js";

/** Throws "NO_GPU" where there is no NVIDIA driver or no visible GPU, and "DRIVER" where the driver is unusable. */
export async function openCuda(): Promise<Driver> {
  const version = await startDriver();
  return {
    backend: "cuda",
    version: versionName(version),
    gpus: listGpus(),

    openContext: (gpu, primary) => new CudaContext(gpu, primary, version),
    closeContext: (context: CudaContext) => context.close(),
    freeBytes: memory.freeBytes,
    enablePeer: (context: CudaContext, peer: CudaContext) => context.enablePeer(peer),
    disablePeer: (context: CudaContext, peer: CudaContext) => context.disablePeer(peer),

    allocate: memory.allocate,
    free: memory.free,
    allocatePinned: memory.allocatePinned,
    freePinned: memory.freePinned,
    registerHost: memory.registerHost,
    unregisterHost: memory.unregisterHost,
    adopt(context: CudaContext, address, bytes, kind) {
      memory.checkForeign(context, address, bytes, kind);
      // CUDA already knows the memory, so there is nothing to withdraw.
      return () => {};
    },
    exportMemory: memory.exportMemory,
    importMemory: memory.importMemory,
    closeImport: memory.closeImport,

    createStream: (context: CudaContext, device, name) => new CudaStream(context, device, name),
    destroyStream: (stream: CudaStream) => stream.destroy(),
    enqueue: (stream: CudaStream, command: Command) => stream.enqueue(command),
    stamp: (stream: CudaStream, address, value) => stream.stamp(address, value),

    createEvent: (context: CudaContext, timed) => new CudaEvent(context, timed),
    destroyEvent: (event: CudaEvent) => event.destroy(),
    record: (stream: CudaStream, event: CudaEvent) => stream.record(event),
    wait: (stream: CudaStream, event: CudaEvent) => stream.wait(event),
    query: (event: CudaEvent) => event.query(),
    elapsedMs: (start: CudaEvent, end: CudaEvent) => start.msUntil(end),
    advance() {},

    createGraph: (nodes) => new CudaGraph(nodes),
    destroyGraph: (graph: CudaGraph) => graph.destroy(),

    close() {},
  };
}
