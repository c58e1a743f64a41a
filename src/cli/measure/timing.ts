/** Each phase lasts until it has had both its runs and its milliseconds. */
export interface Pace {
  readonly warmRuns: number;
  readonly warmMs: number;
  readonly runs: number;
  readonly sampleMs: number;
}

/** Long enough for lazily started threads, the JIT and the GPU's clocks to settle. */
export const STEADY: Pace = { warmRuns: 2, warmMs: 120, runs: 5, sampleMs: 100 };
/** For many measurements in a row on a runtime that is already warm. */
export const BRISK: Pace = { warmRuns: 1, warmMs: 15, runs: 3, sampleMs: 15 };

/** The same number of runs whatever they take, for ranks that must keep step. */
export function inStep(runs: number): Pace {
  return { warmRuns: Math.ceil(runs / 4), warmMs: 0, runs, sampleMs: 0 };
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median time of `run` after a warm-up. `prepare` comes before each run, and is not timed. */
export async function medianSeconds(run: () => unknown, pace = STEADY, prepare?: () => unknown): Promise<number> {
  return (await mediansInTurn([run], pace, prepare))[0];
}

/** The same for rivals, which take turns so that a change in the machine's speed falls on all of them. */
export async function mediansInTurn(
  rivals: readonly (() => unknown)[],
  pace = STEADY,
  prepare?: () => unknown,
): Promise<number[]> {
  async function collect(runs: number, ms: number): Promise<number[][]> {
    const times = rivals.map((): number[] => []);
    const deadline = performance.now() + ms * rivals.length;
    while (times[0].length < runs || performance.now() < deadline) {
      for (let index = 0; index < rivals.length; index++) {
        if (prepare) await prepare();
        const start = performance.now();
        await rivals[index]();
        times[index].push(performance.now() - start);
      }
    }
    return times;
  }
  await collect(pace.warmRuns, pace.warmMs);
  return (await collect(pace.runs, pace.sampleMs)).map((times) => median(times) / 1000);
}
