import { clamp } from "../base/numbers.js";

/** Work that moves on only when it is polled. */
export interface Poller {
  /** Returns whether anything moved. */
  poll(deadline: number): boolean;
  /** It waits for another rank, so driving it here and now may get nowhere. */
  readonly external?: boolean;
  /** Other threads depend on being polled promptly, so polling does not back off. */
  readonly urgent?: boolean;
  /** Other JavaScript is about to run: no thread may go on touching its memory. */
  pause?(): void;
}

/** The event loop gets a turn this often. A slice can follow one in the same turn, and two must stay under 10 ms. */
const SLICE_MS = 2;
/** Most waits are over sooner than a turn of the event loop would be worth. */
const SPIN_MS = 0.1;
/** After this long with nothing moving, timers take over from `setImmediate`. */
const PATIENCE_MS = 10;
const LONGEST_NAP_MS = 4;

const resolved = Promise.resolve();
const sleeper = new Int32Array(new SharedArrayBuffer(4));

const isUrgent = (poller: Poller): boolean => poller.urgent === true;

/** Gives the core away for a moment, without letting other JavaScript run. */
export function nap(): void {
  Atomics.wait(sleeper, 0, 0, 0.2);
}

/** Decides when to poll: spin, then once a turn, then on timers, and not at all when idle. */
export class Pump {
  private pollers: readonly Poller[] = [];
  private immediate: NodeJS.Immediate | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private microtaskQueued = false;
  private turnBegan = 0;
  private lastMoved = 0;
  private callerWoken = false;
  private slicing = false;
  /** A call or a step can outlast a slice. Timers then get their turn before the next, but only every other time. */
  private overrun: "none" | "to be made up" | "made up" = "none";

  /** `core` is always polled while `isActive`. */
  constructor(private readonly core: Poller & { readonly isActive: boolean }) {}

  add(poller: Poller): void {
    if (!this.pollers.includes(poller)) this.pollers = [...this.pollers, poller];
    this.wake();
  }

  remove(poller: Poller): void {
    this.pollers = this.pollers.filter((other) => other !== poller);
  }

  /** There is new work. */
  wake(): void {
    if (this.immediate) return;
    this.cancel();
    this.turnBegan = performance.now();
    this.lastMoved = this.turnBegan;
    this.immediate = setImmediate(this.onTurn);
  }

  /** A caller is about to wait, so poll as soon as its own code has run, without a turn of the event loop. */
  hurry(): void {
    this.wake();
    if (this.microtaskQueued) return;
    this.microtaskQueued = true;
    resolved.then(this.onMicrotask);
  }

  /** A call that is over at once must not let a loop of awaits keep the event loop from its turn either. */
  mayResolveAtOnce(): boolean {
    this.wake();
    return !this.isOverdue;
  }

  get isOverdue(): boolean {
    return !this.slicing && this.immediate !== undefined && performance.now() > this.turnBegan + SLICE_MS;
  }

  noteCallerWoken(): void {
    this.callerWoken = true;
  }

  /** Polls without yielding, until `done` or until only another rank could help. */
  drive(done: () => boolean): void {
    let lastMoved = performance.now();
    try {
      while (!done()) {
        const now = performance.now();
        if (this.pollAll(now + SLICE_MS)) lastMoved = now;
        else if (!this.core.isActive && this.pollers.every((poller) => poller.external)) break;
        else if (now - lastMoved > PATIENCE_MS) nap();
      }
    } finally {
      this.pause();
    }
  }

  pause(): void {
    for (const poller of this.pollers) poller.pause?.();
  }

  cancel(): void {
    clearImmediate(this.immediate);
    clearTimeout(this.timer);
    this.immediate = undefined;
    this.timer = undefined;
  }

  private get isActive(): boolean {
    return this.core.isActive || this.pollers.length > 0;
  }

  private readonly onMicrotask = (): void => {
    this.microtaskQueued = false;
    this.lastMoved = performance.now();
    this.runSlice();
    if (this.overrun === "none" && this.lastMoved > this.turnBegan + 1.2 * SLICE_MS) this.overrun = "to be made up";
  };

  private readonly onTurn = (): void => {
    this.cancel();
    this.turnBegan = performance.now();
    // Armed first, so that whatever runs before the next turn shares this one's time.
    this.immediate = setImmediate(this.onTurn);
    this.overrun = this.overrun === "to be made up" ? "made up" : "none";
    if (this.overrun === "none") this.runSlice();
    const quietMs = performance.now() - this.lastMoved;
    if (this.isActive ? quietMs < PATIENCE_MS : this.callerWoken) return;
    this.cancel();
    if (this.isActive) this.timer = setTimeout(this.onTurn, clamp(quietMs / 50, 1, LONGEST_NAP_MS));
  };

  private runSlice(): void {
    const deadline = this.turnBegan + SLICE_MS;
    let now = performance.now();
    let spinUntil = now - this.lastMoved < PATIENCE_MS ? now + SPIN_MS : now;
    this.callerWoken = false;
    this.slicing = true;
    try {
      while (now < deadline && this.isActive) {
        const moved = this.pollAll(deadline);
        now = performance.now();
        if (moved) this.lastMoved = now;
        if (moved || (now - this.lastMoved < PATIENCE_MS && this.pollers.some(isUrgent))) spinUntil = now + SPIN_MS;
        if (now >= spinUntil || this.callerWoken) break;
      }
    } finally {
      this.slicing = false;
      this.pause();
    }
  }

  private pollAll(deadline: number): boolean {
    let moved = this.core.poll(deadline);
    for (const poller of this.pollers) moved = poller.poll(deadline) || moved;
    return moved;
  }
}
