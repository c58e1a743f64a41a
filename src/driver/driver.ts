import type { Command, Context, Footprint, Gpu, Graph, GraphNode } from "./command.js";

export type Backend = "cuda" | "cpu";

export interface Stream {
  readonly context: Context;
  /** The logical device that it serves, and its role there, for reports. */
  readonly device: number;
  readonly name: string;
}

export interface Event {
  readonly context: Context;
}

/** Page-locked host memory. The CPU uses `host`; commands use `address`, in every context. */
export interface HostMapping {
  readonly host: number;
  readonly address: number;
}

/** The call of the user's that some work comes from. Notes are made only for a driver that has an `inspector`. */
export interface Note {
  /** For example "set", "write" or a kernel's name. */
  readonly name: string;
  /** "file:line:column". */
  readonly site: string;
}

/** What the race checker and the tracer cannot learn from the other driver calls. */
export interface Inspector {
  /** The CPU starts to use pinned memory. The returned function is called when it has stopped. */
  hostAccess(footprint: Footprint, note: Note | undefined): () => void;
}

/**
 * The seam between policy and hardware, as low as CUDA's driver API. Every call is synchronous, makes the context it
 * needs current by itself, and throws a FerryError. After one with the code "DEVICE_LOST", nothing queued will finish;
 * the calls that free or destroy something still return.
 */
export interface Driver {
  readonly backend: Backend;
  /** For example "CUDA 13.0". */
  readonly version: string;
  readonly gpus: readonly Gpu[];
  readonly inspector?: Inspector;

  /** The GPU's primary context, which other threads and libraries share, or else a new one. */
  openContext(gpu: Gpu, primary: boolean): Context;
  /** Also unloads its kernels. Its memory, streams, events and graphs have been given back before. */
  closeContext(context: Context): void;
  freeBytes(context: Context): number;
  /** Lets `context` reach the memory of `peer`. Returns the reason if refused; access that is already on is fine. */
  enablePeer(context: Context, peer: Context): string | undefined;
  /** Copies between the two then pass through the host, inside the driver. */
  disablePeer(context: Context, peer: Context): void;

  /** Holds arbitrary bytes, is aligned to 256, and throws "OUT_OF_DEVICE_MEMORY". Only `exportable` memory can leave. */
  allocate(context: Context, bytes: number, exportable: boolean): number;
  /** May wait for the whole GPU, as may `freePinned`, `unregisterHost` and `closeImport`. */
  free(context: Context, address: number): void;
  /** Portable and mapped. Throws "OUT_OF_PINNED_MEMORY". */
  allocatePinned(context: Context, bytes: number, writeCombined: boolean): HostMapping;
  freePinned(context: Context, mapping: HostMapping): void;
  /** Pins page-aligned memory that the caller has mapped: portable and mapped. Throws "OUT_OF_PINNED_MEMORY". */
  registerHost(context: Context, host: number, bytes: number): HostMapping;
  unregisterHost(context: Context, mapping: HostMapping): void;
  /**
   * Announces memory that another library or thread of this process owns, until the returned function is called.
   * Throws "INVALID_ARGUMENT" when `context` cannot use all of it.
   */
  adopt(context: Context, address: number, bytes: number, kind: "device" | "pinned"): () => void;
  /** 64 bytes that name a whole allocation to other processes. */
  exportMemory(context: Context, address: number): Uint8Array;
  /** Fails on a handle from this process, and where `context` has no path to the memory. */
  importMemory(context: Context, handle: Uint8Array): number;
  closeImport(context: Context, address: number): void;

  createStream(context: Context, device: number, name: string): Stream;
  destroyStream(stream: Stream): void;
  enqueue(stream: Stream, command: Command, note?: Note): void;
  /**
   * Stores `value` in an aligned word of pinned memory once the stream's earlier work is done and visible, for another
   * process to watch. It needs no kernel. Some platforms cannot, and then it does nothing.
   */
  stamp(stream: Stream, address: number, value: number): void;

  createEvent(context: Context, timed: boolean): Event;
  destroyEvent(event: Event): void;
  /** The event and the stream belong to one context. */
  record(stream: Stream, event: Event, note?: Note): void;
  /** Binds to the event's latest record as of now. An event that was never recorded waits for nothing. */
  wait(stream: Stream, event: Event, note?: Note): void;
  /** Whether the event's latest record has been reached. Never blocks. */
  query(event: Event): boolean;
  /** Between two timed events of one context that have both been reached. */
  elapsedMs(start: Event, end: Event): number;
  /** Gives devices that run on the calling thread about a millisecond of work. Whoever polls calls it. */
  advance(): void;

  createGraph(nodes: readonly GraphNode[]): Graph;
  destroyGraph(graph: Graph): void;

  /** The last call. Contexts that are still open, and their memory, are left to the end of the process. */
  close(): void;
}
