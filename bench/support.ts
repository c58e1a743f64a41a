import { collectGarbage as gc } from "../src/base/garbage.js";
import { scratchFloats } from "../src/cli/measure/data.js";
import { medianSeconds, mediansInTurn, type Pace } from "../src/cli/measure/timing.js";
import type { FerryArray, Runtime } from "../src/index.js";
import type { Timer } from "./bare/small.js";
import type { Bench, Reference, Role } from "./workload.js";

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

/** `steps` calls that only queue work, and one wait after the last. */
export function loopOf(gpu: Runtime, steps: number, queue: (step: number) => void): () => Promise<void> {
  return () => {
    for (let step = 0; step < steps; step++) queue(step);
    return gpu.idle();
  };
}

/** Seconds for each step of such a loop. */
export async function timeSteps(
  gpu: Runtime,
  steps: number,
  queue: (step: number) => void,
  pace?: Pace,
): Promise<number> {
  return (await medianSeconds(loopOf(gpu, steps, queue), pace)) / steps;
}

/** Loops whose ratio is the result, and is close to 1, take turns for this long. */
const DUEL: Pace = { warmRuns: 2, warmMs: 300, runs: 5, sampleMs: 300 };

/** Times a loop of ours in turns with a rival's, whose figure is then the reference. */
export class Duel implements Reference {
  private rivalSeconds = Number.NaN;

  constructor(
    readonly role: Role,
    readonly name: string,
    private readonly steps: number,
  ) {}

  /** Seconds for each step of ours. `stage` sets up the rival's loop, hands it over and verifies what it did. */
  async time(ours: () => unknown, stage: ((time: Timer) => Promise<unknown>) | undefined): Promise<number> {
    let seconds: number[] = [];
    await stage?.(async (rival) => {
      seconds = await mediansInTurn([ours, rival], DUEL);
    });
    if (!stage) seconds = [await medianSeconds(ours)];
    this.rivalSeconds = seconds[1] / this.steps;
    return seconds[0] / this.steps;
  }

  readonly measure = (): number => this.rivalSeconds;
}
