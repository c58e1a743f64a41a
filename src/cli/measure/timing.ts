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
  async function collect(runs: number, ms: number): Promise<number[]> {
    const times: number[] = [];
    const deadline = performance.now() + ms;
    while (times.length < runs || performance.now() < deadline) {
      if (prepare) await prepare();
      const start = performance.now();
      await run();
      times.push(performance.now() - start);
    }
    return times;
  }
  await collect(pace.warmRuns, pace.warmMs);
  return median(await collect(pace.runs, pace.sampleMs)) / 1000;
}
