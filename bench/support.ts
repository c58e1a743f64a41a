import { collectGarbage as gc } from "../src/base/garbage.js";
import { scratchFloats } from "../src/cli/measure/data.js";
import { medianSeconds, type Pace } from "../src/cli/measure/timing.js";
import type { FerryArray, Runtime } from "../src/index.js";
import type { Bench } from "./workload.js";

export function collectGarbage(): void {
  gc();
  gc(); // Waits for the first one's buffers to be freed, which happens in the background.
}

/** Devices whose copies go through the host. They share a context where they share a GPU, so kernels need no turns. */
export async function openStaged(bench: Bench, devices: number): Promise<Runtime> {
  const gpu = await bench.open({ devices, peerAccess: false });
  const { kind } = await gpu.route(gpu.devices[0], gpu.devices[1]);
  if (kind !== "staged") throw new Error(`The route is ${kind}, not staged.`);
  return gpu;
}

/**
 * Compares a kernel's result with plain JavaScript, at about a million evenly spread elements: all of a gigabyte
 * would take a thousand times as long as the kernel. The tolerance allows for single-precision steps.
 */
export async function verifyFloats(
  array: FerryArray<Float32ArrayConstructor>,
  expected: (index: number) => number,
  samples = 2 ** 20,
): Promise<void> {
  const actual = await array.read(scratchFloats(array.length));
  const stride = Math.floor(array.length / samples) | 1;
  for (let i = array.length - 1; i >= 0; i -= stride) {
    if (Math.abs(actual[i] - expected(i)) <= 1e-5) continue;
    throw new Error(`Element ${i} is ${actual[i]} instead of ${expected(i)}.`);
  }
}

/** Seconds for each of `steps` calls that only queue work, and one wait after the last. */
export async function timeSteps(
  gpu: Runtime,
  steps: number,
  queue: (step: number) => void,
  pace?: Pace,
): Promise<number> {
  const run = () => {
    for (let step = 0; step < steps; step++) queue(step);
    return gpu.idle();
  };
  return (await medianSeconds(run, pace)) / steps;
}
