import { koffi, lazy } from "../../src/base/native.js";

const NON_BLOCKING_STREAM = 1;
const EVENT_WITHOUT_TIMING = 2;

/** A CUDA call that throws on any status but success. Handles and addresses are plain numbers. */
type Call = (...args: unknown[]) => void;

const library = lazy(() => koffi().load("libcuda.so.1"));

/** Binds a symbol directly, without gpuferry's driver layer, so that the comparison shares no code with it. */
export function bind(symbol: string, parameters: string): Call {
  const call = library().func(`int ${symbol}(${parameters})`);
  return (...args) => {
    const status = call(...args);
    if (status !== 0) throw new Error(`${symbol} returned ${status}`);
  };
}

/** For a call whose first parameter receives a handle or an address. */
export function creator(symbol: string, parameters: string): (...args: unknown[]) => number {
  const call = bind(symbol, `void *, ${parameters}`);
  return (...args) => {
    const out = new BigUint64Array(1);
    call(out, ...args);
    return Number(out[0]);
  };
}

/** The first GPU's primary context, held until the process ends, and the calls that run in loops. */
export const bareDriver = lazy(() => {
  bind("cuInit", "unsigned int")(0);
  return {
    context: creator("cuDevicePrimaryCtxRetain", "int")(0),
    upload: bind("cuMemcpyHtoDAsync_v2", "uintptr_t, uintptr_t, size_t, uintptr_t"),
    download: bind("cuMemcpyDtoHAsync_v2", "uintptr_t, uintptr_t, size_t, uintptr_t"),
    record: bind("cuEventRecord", "uintptr_t, uintptr_t"),
    wait: bind("cuStreamWaitEvent", "uintptr_t, uintptr_t, unsigned int"),
    finish: bind("cuStreamSynchronize", "uintptr_t"),
    launch: bind("cuLaunchKernel", `uintptr_t, ${"unsigned int, ".repeat(7)}uintptr_t, void *, uintptr_t`),
  };
});

/** Each of these is given back when the scope ends. */
export interface Resources {
  deviceMemory(bytes: number): number;
  pinnedMemory(bytes: number): number;
  stream(): number;
  event(): number;
  module(ptx: string): number;
}

/** Runs `work` with the context current, and then restores the one that gpuferry had. */
export async function withContext<T>(work: (resources: Resources) => Promise<T>): Promise<T> {
  const cleanups: (() => void)[] = [];
  function keep(handle: number, destroy: string): number {
    cleanups.push(() => bind(destroy, "uintptr_t")(handle));
    return handle;
  }
  const { context } = bareDriver();
  bind("cuCtxPushCurrent_v2", "uintptr_t")(context);
  try {
    return await work({
      deviceMemory: (bytes) => keep(creator("cuMemAlloc_v2", "size_t")(bytes), "cuMemFree_v2"),
      pinnedMemory: (bytes) => keep(creator("cuMemHostAlloc", "size_t, unsigned int")(bytes, 0), "cuMemFreeHost"),
      stream: () => keep(creator("cuStreamCreate", "unsigned int")(NON_BLOCKING_STREAM), "cuStreamDestroy_v2"),
      event: () => keep(creator("cuEventCreate", "unsigned int")(EVENT_WITHOUT_TIMING), "cuEventDestroy_v2"),
      module: (ptx) => keep(creator("cuModuleLoadData", "const char *")(ptx), "cuModuleUnload"),
    });
  } finally {
    for (const cleanup of cleanups) cleanup();
    bind("cuCtxPopCurrent_v2", "void *")(new BigUint64Array(1));
  }
}
