import { type ErrorCode, FerryError } from "../../base/errors.js";
import { FATAL_STATUS, STATUS } from "./bindings.js";
import { bind } from "./library.js";

const FATAL = new Set<number>(Object.values(FATAL_STATUS));

/** Whether this thread has seen a fatal error. */
let lost = false;

/** For example "CUDA_ERROR_OUT_OF_MEMORY (out of memory)". */
export function describeStatus(status: number): string {
  const [name, text] = (["cuGetErrorName", "cuGetErrorString"] as const).map((call) => {
    const result: [string | null] = [null];
    bind(call)(status, result);
    return result[0];
  });
  return name ? `${name} (${text})` : `CUDA error ${status}`;
}

export function throwIfFatal(status: number, call: string): void {
  if (FATAL.has(status)) throw failure(status, call);
}

/** The error for a failed call. A fatal status may come from any earlier work, so it overrides `code` and `advice`. */
export function failure(status: number, call: string, code?: ErrorCode, advice?: string): FerryError {
  if (FATAL.has(status)) {
    lost = true;
    return new FerryError(
      "DEVICE_LOST",
      `Work on the GPU failed with ${describeStatus(status)}, as ${call} found. ` +
        "CUDA cannot recover from this: restart the process.",
    );
  }
  const message = `${call} failed with ${describeStatus(status)}.`;
  if (status === STATUS.OUT_OF_MEMORY && code === undefined) {
    return new FerryError("OUT_OF_DEVICE_MEMORY", `${message} Dispose of arrays, or end other programs on this GPU.`);
  }
  return new FerryError(code ?? "DRIVER", advice ? `${message} ${advice}` : message);
}

export function check(status: number, call: string): void {
  if (status !== 0) throw failure(status, call);
}

/** For calls that give something back. Once CUDA is lost or shutting down, there is nothing left to give. */
export function checkRelease(status: number, call: string): void {
  lost ||= FATAL.has(status);
  if (!lost && status !== STATUS.DEINITIALIZED) check(status, call);
}
