import type { Random } from "./random.js";
import type { CpuStream } from "./stream.js";

const TURN_MS = 1;

/** Runs a piece of a stream's work, and takes it out of `busy` when it has no more. False ends the turn. */
type RunPiece = (stream: CpuStream) => boolean;

/** Which stream runs next, and for how long. A turn is one call of `advance`. */
export interface Policy {
  takeTurn(busy: ReadonlySet<CpuStream>, step: RunPiece): void;
  /** For how many turns an event that has just been reached goes unreported. */
  reportDelay(): number;
}

/** Streams take equal turns for about a millisecond. */
export class FairPolicy implements Policy {
  /** Kept between turns, or a long first stream would starve the others. */
  private round: Iterator<CpuStream, undefined> | undefined;

  takeTurn(busy: ReadonlySet<CpuStream>, step: RunPiece): void {
    const deadline = performance.now() + TURN_MS;
    // A wait binds to an earlier record, so some busy stream can always run.
    while (busy.size > 0) {
      this.round ??= busy.values();
      const stream = this.round.next().value;
      if (stream === undefined) {
        this.round = undefined;
      } else if (stream.canRun) {
        if (!step(stream) || performance.now() >= deadline) return;
      }
    }
  }

  reportDelay(): number {
    return 0;
  }
}

interface Standing {
  priority: number;
  asleepUntil: number;
}

/**
 * The stream of highest priority runs until it blocks, so the others starve for long stretches. Priorities change now
 * and then, and a stream may sleep through turns even when nothing else can run, which lets the host get ahead.
 */
export class HostilePolicy implements Policy {
  private readonly standings = new WeakMap<CpuStream, Standing>();
  private readonly stepsPerChange: number;
  private readonly usualSteps: number;
  private turn = 0;

  constructor(private readonly random: Random) {
    this.stepsPerChange = 2 ** (1 + random.below(8));
    this.usualSteps = 2 ** (2 + random.below(4));
  }

  takeTurn(busy: ReadonlySet<CpuStream>, step: RunPiece): void {
    if (busy.size === 0) return;
    const { random } = this;
    this.turn++;
    for (let left = random.below(random.oneIn(8) ? 128 : this.usualSteps); left > 0; left--) {
      const stream = this.favourite(busy);
      if (stream === undefined || !step(stream)) return;
      if (random.oneIn(this.stepsPerChange)) this.standings.delete(stream);
    }
  }

  reportDelay(): number {
    return this.random.oneIn(4) ? 1 + this.random.below(4) : 0;
  }

  private favourite(busy: ReadonlySet<CpuStream>): CpuStream | undefined {
    let best: CpuStream | undefined;
    let bestPriority = -1;
    for (const stream of busy) {
      const { priority, asleepUntil } = this.standingOf(stream);
      if (priority <= bestPriority || asleepUntil > this.turn || !stream.canRun) continue;
      best = stream;
      bestPriority = priority;
    }
    return best;
  }

  private standingOf(stream: CpuStream): Standing {
    let standing = this.standings.get(stream);
    if (standing === undefined) {
      const { random } = this;
      const nap = random.oneIn(4) ? random.below(Math.min(this.stepsPerChange, 16)) : 0;
      standing = { priority: random.below(2 ** 16), asleepUntil: this.turn + nap };
      this.standings.set(stream, standing);
    }
    return standing;
  }
}
