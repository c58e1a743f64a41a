import type { DType, DTypeOf, Element, HostArray, TypedArray } from "../base/dtype.js";
import type { Backend } from "../driver/driver.js";
import type { Kernel, Signature } from "../kernel/signature.js";
import type { Link } from "../transfer/links.js";
import type { BytesByRoute } from "../transfer/route.js";

/** A length, or a list of lengths with the slowest axis first. */
export type Shape = number | readonly number[];

export interface WaitOptions {
  readonly signal?: AbortSignal;
}

export interface FileLocation {
  readonly path: string | URL;
  /** In bytes. */
  readonly offset?: number;
}

/** Bytes of no particular element type. A Node `Buffer` counts, and any other `Uint8Array` does not. */
export type RawBytes = ArrayBufferLike | DataView | (Uint8Array & { readUInt8(offset?: number): number });

/** Device, pinned and sharded arrays, and views of them. */
export interface FerryArray<T extends DType = DType> extends Disposable {
  readonly dtype: T;
  readonly shape: readonly number[];
  readonly length: number;
  readonly byteLength: number;
  /** The device that holds it all. Pinned and sharded arrays have none. */
  readonly device: Device | undefined;
  /** Each device's own rows of a sharded array. Any other array is its own only part. */
  readonly parts: readonly FerryArray<T>[];
  /** Where a part or view begins in the whole array, along its own first axis. */
  readonly start: number;
  readonly label: string | undefined;
  /** The address that devices know it by, for use inside `gpu.manual`. */
  readonly pointer: bigint;

  /** A range of elements, with one axis. Negative indices count from the end, as in a TypedArray. */
  subarray(begin?: number, end?: number): FerryArray<T>;
  /** The same bytes as another type or shape. */
  view<U extends DType>(type: U, shape?: Shape): FerryArray<U>;
  set(source: FerryArray<T>): void;
  fill(value: Element<T>): void;
  /** Leave `source` alone until the promise settles. */
  write(source: HostArray<T> | RawBytes | FileLocation, options?: WaitOptions): Promise<void>;
  /** With an `offset` the rest of the file is kept. Without one the file is replaced whole. */
  read(into: FileLocation, options?: WaitOptions): Promise<void>;
  read<Into extends HostArray<T> | RawBytes>(into: Into, options?: WaitOptions): Promise<Into>;
  read(into?: WaitOptions, options?: WaitOptions): Promise<HostArray<T>>;
  /** Waits for the work queued on it so far, and rejects if its contents come from work that failed. */
  ready(options?: WaitOptions): Promise<void>;
  /** Waits like `ready`, and gives a token for `gpu.attach`. The array must have been allocated as `shared`. */
  share(options?: WaitOptions): Promise<ShareToken<T>>;
  /** Gives up an array and all its views. On a view, it gives up that view alone. */
  dispose(): void;
}

export interface PinnedArray<T extends DType = DType> extends FerryArray<T> {
  subarray(begin?: number, end?: number): PinnedArray<T>;
  view<U extends DType>(type: U, shape?: Shape): PinnedArray<U>;
  /** Lends a TypedArray over the memory, in program order. It is detached when the callback returns. */
  access<Result>(use: (view: HostArray<T>) => Result, options?: WaitOptions): Promise<Result>;
}

declare const elementType: unique symbol;

/** Plain JSON that names a shared array's bytes. Another library can write one too. */
export interface ShareToken<T extends DType = DType> {
  /** The CUDA IPC handle of the allocation, as 128 hex digits. */
  readonly handle: string;
  /** Where the array starts in the allocation, in bytes. */
  readonly offset: number;
  /** The name of the element type, such as "Float32Array". */
  readonly dtype: string & { readonly [elementType]?: T };
  readonly shape: readonly number[];
  /** Of the GPU that holds it. */
  readonly uuid: string;
  /** Left out by other libraries. Through it, gpuferry keeps the memory until all who attached it have let go. */
  readonly owner?: { readonly process: string; readonly path: string; readonly name: string };
}

export interface AttachOptions extends ArrayOptions, WaitOptions {
  /** By default, the device on the token's GPU. */
  readonly device?: Device | number;
}

export interface ArrayOptions {
  /** Names the array in errors and traces. */
  readonly label?: string;
}

export interface AllocOptions extends ArrayOptions {
  /** Allows `share`. */
  readonly shared?: boolean;
}

export interface PinnedOptions extends ArrayOptions {
  /** Faster for devices to read, and very slow for the CPU to read. */
  readonly writeCombined?: boolean;
}

export interface ShardOptions extends ArrayOptions {
  readonly devices?: readonly (Device | number)[];
  /** The number of rows for each device. */
  readonly sizes?: readonly number[];
  /** How many of its neighbours' rows each device can read, on either side. */
  readonly halo?: number;
  /** The first row and the last are neighbours. */
  readonly periodic?: boolean;
}

export interface Device {
  readonly index: number;
  readonly name: string;
  /** Logical devices that share a GPU have the same one. */
  readonly uuid: string;
  /** In bytes, for the whole GPU. */
  memory(): { free: number; total: number };
  alloc<T extends DType>(type: T, shape: Shape, options?: AllocOptions): FerryArray<T>;
  upload<A extends TypedArray>(
    source: A,
    options?: AllocOptions & WaitOptions & { readonly shape?: Shape },
  ): Promise<FerryArray<DTypeOf<A>>>;
  /** An array over device memory that another library owns, and goes on owning. */
  wrap<T extends DType>(pointer: bigint | number, type: T, shape: Shape, options?: ArrayOptions): FerryArray<T>;
}

export type LaunchArguments<S extends Signature> = {
  readonly [Name in keyof S]: S[Name] extends { readonly dtype: infer T extends DType } ? FerryArray<T> : number;
};

export interface LaunchOptions {
  /** Needed only where no written array says where to run. */
  readonly device?: Device | number;
  /** For CUDA kernels: threads to a block, with the axes in the order of the extent's. */
  readonly block?: Shape;
  /** For CUDA kernels: bytes of dynamic shared memory. */
  readonly sharedMemory?: number;
}

export interface Recording extends Disposable {
  replay(times?: number): void;
  /** Lets go of its arrays and its own memory. Replays that are queued still run. */
  dispose(): void;
}

export interface ManualEvent {
  readonly device: Device;
}

export interface ManualStream {
  readonly device: Device;
  copy<T extends DType>(target: FerryArray<T>, source: FerryArray<T>): void;
  launch<S extends Signature>(
    kernel: Kernel<S>,
    extent: Shape,
    args: LaunchArguments<S>,
    options?: LaunchOptions,
  ): void;
  record(event: ManualEvent): void;
  wait(event: ManualEvent): void;
  /** Calls `use` with the CUstream, and its context current. `touches` tells the race checker what that work uses. */
  native<Result>(use: (handle: bigint) => Result, touches?: ArrayUse): Result;
}

export interface ManualTools {
  stream(device: Device | number): ManualStream;
  event(device: Device | number): ManualEvent;
}

export interface ArrayUse {
  readonly reads?: readonly FerryArray[];
  readonly writes?: readonly FerryArray[];
}

export type ReduceOp = "sum" | "min" | "max";

export interface Stats {
  /** Held by arrays, halos included. */
  readonly liveBytes: number;
  /** Given up, and kept for the next allocation. */
  readonly cachedBytes: number;
  /** Pinned for transfers to pass through. */
  readonly stagingBytes: number;
  readonly bytesByRoute: Readonly<BytesByRoute>;
  /** Events recorded, and waits issued, for ordering. */
  readonly events: number;
  readonly waits: number;
  /** Operations that have not finished. */
  readonly pending: number;
}

export interface Runtime extends AsyncDisposable {
  readonly backend: Backend;
  readonly devices: readonly Device[];

  pinned<T extends DType>(type: T, shape: Shape, options?: PinnedOptions): PinnedArray<T>;
  shard<T extends DType>(type: T, shape: Shape, options?: ShardOptions): FerryArray<T>;
  scatter<A extends TypedArray>(
    source: A,
    options?: ShardOptions & WaitOptions & { readonly shape?: Shape },
  ): Promise<FerryArray<DTypeOf<A>>>;
  /** The array that a token of `share`, or its JSON text, names. Nothing is copied, and nothing orders the two sides. */
  attach<T extends DType = DType>(token: ShareToken<T> | string, options?: AttachOptions): Promise<FerryArray<T>>;
  /** The same as `set` on each pair in turn. */
  copyAll(targets: readonly FerryArray[], sources: readonly FerryArray[]): void;

  launch<S extends Signature>(
    kernel: Kernel<S>,
    extent: Shape,
    args: LaunchArguments<S>,
    options?: LaunchOptions,
  ): void;
  /** In double precision, and the same on every run. An empty array gives 0, Infinity or -Infinity. */
  reduce(array: FerryArray, op: ReduceOp, options?: WaitOptions): Promise<number>;
  /** Combines arrays element by element, and leaves the same result in each. */
  allReduce<T extends DType>(arrays: readonly FerryArray<T>[], op: ReduceOp): void;
  /** Records the calls that `queue` makes, without running them. */
  record(queue: () => void): Recording;
  /** Streams and events by hand. The block as a whole keeps its place in program order. */
  manual<Result>(arrays: ArrayUse, queue: (tools: ManualTools) => Result, options?: WaitOptions): Promise<Result>;

  route(from: Device | number, to: Device | number): Promise<Link>;
  stats(): Stats;
  /** Gives cached memory back to the driver, for other libraries and processes, as the work on it finishes. */
  trim(): void;
  /** Waits for all work queued so far, and rejects with the first failure that nobody has seen. */
  idle(options?: WaitOptions): Promise<void>;
  /** Like `idle`, and then frees everything, even if it rejects. */
  close(options?: WaitOptions): Promise<void>;
}
