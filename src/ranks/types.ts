import type { DType } from "../base/dtype.js";
import type { Device, FerryArray, PinnedArray, PinnedOptions, Shape, WaitOptions } from "../runtime/types.js";

export interface SpawnOptions extends WaitOptions {
  /** Worker threads instead of processes. */
  readonly threads?: boolean;
  /** Each rank gets a copy as `world.data`, made as by `structuredClone`. */
  readonly data?: unknown;
  /** What each rank finds in `process.argv`, after its own file. */
  readonly args?: readonly string[];
}

export interface JoinOptions extends WaitOptions {
  /** How long to wait for the other ranks, in milliseconds. */
  readonly timeout?: number;
}

/** How device arrays get to another rank, and why that way. */
export interface RankRoute {
  readonly kind: "local" | "thread" | "ipc" | "shared-memory" | "nccl" | "mpi";
  readonly reason: string;
}

export interface WindowOptions extends PinnedOptions, WaitOptions {
  /** In host memory, which every rank's kernels can use in place. */
  readonly pinned?: boolean;
}

/** An array of each rank, which all ranks can copy from and to. */
export interface RankWindow<A extends FerryArray = FerryArray> extends AsyncDisposable {
  readonly local: A;
  /** Where its memory is, and why there. */
  readonly route: RankRoute;
  at(rank: number): A;
  /** Work on the window that any rank queued before its fence is done before any that a rank queues after. */
  fence(options?: WaitOptions): Promise<void>;
  /** A last fence, after which its arrays are disposed. */
  close(options?: WaitOptions): Promise<void>;
}

export interface World<Data = unknown> extends AsyncDisposable {
  readonly rank: number;
  readonly size: number;
  /** Among the ranks of this machine. */
  readonly localRank: number;
  /** The runtime's devices, dealt out by local rank. */
  readonly device: Device;
  /** What `spawn` was given. */
  readonly data: Data;

  route(rank: number): Promise<RankRoute>;

  /** Sends and receives between two ranks with one tag are matched in the order of their calls. */
  send(array: FerryArray, to: number, tag?: number, options?: WaitOptions): Promise<void>;
  recv(array: FerryArray, from: number, tag?: number, options?: WaitOptions): Promise<void>;
  /** Both at once, with tag 0. The arrays may overlap. */
  sendRecv(out: FerryArray, to: number, into: FerryArray, from: number, options?: WaitOptions): Promise<void>;

  /** Settles once every rank has called it. It does not wait for queued work. */
  barrier(options?: WaitOptions): Promise<void>;
  broadcast(array: FerryArray, root: number, options?: WaitOptions): Promise<void>;
  allReduce(array: FerryArray, op: "sum" | "min" | "max", options?: WaitOptions): Promise<void>;
  /** `whole` becomes every rank's `part`, end to end in the order of the ranks. */
  allGather<T extends DType>(part: FerryArray<T>, whole: FerryArray<T>, options?: WaitOptions): Promise<void>;

  window<T extends DType>(
    type: T,
    shape: Shape,
    options: WindowOptions & { readonly pinned: true },
  ): Promise<RankWindow<PinnedArray<T>>>;
  window<T extends DType>(type: T, shape: Shape, options?: WindowOptions): Promise<RankWindow<FerryArray<T>>>;

  /** Cancels what is unmatched, finishes the rest, and leaves. */
  close(options?: WaitOptions): Promise<void>;
}
