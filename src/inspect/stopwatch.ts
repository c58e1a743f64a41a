import type { Context } from "../driver/command.js";
import type { Driver, Event, Stream } from "../driver/driver.js";
import type { Span } from "./trace.js";

/** A GPU's clock drifts from the host's, and CUDA gives intervals in single precision. */
const RESYNC_AFTER_MS = 500;
/** A reading that took longer is less exact than the drift it would correct. */
const RESYNC_PATIENCE_MS = 0.05;
const FIRST_SYNC_TRIES = 4;
/** A call that takes longer was loading code, as a first launch does, and queued its work only at its end. */
const LOADING_MS = 0.25;

/** An event whose time on the host's clock is known. */
interface Anchor {
  readonly event: Event;
  readonly atMs: number;
}

interface Lap {
  readonly span: Span;
  readonly anchor: Anchor;
  readonly start: Event;
  readonly end: Event;
  readonly notBeforeMs: number;
}

/** The laps of one stream, which finish in order. */
interface Laps {
  readonly running: Lap[];
  collected: number;
}

/** Times the commands of one context with events, on the host's clock. */
export class Stopwatch {
  private readonly clockStream: Stream;
  private readonly events: Event[] = [];
  private readonly spare: Event[] = [];
  private readonly laps = new Map<Stream, Laps>();
  private readonly lastEnds = new WeakMap<Stream, number>();
  private anchor: Anchor;
  private syncedAtMs: number;

  constructor(
    private readonly driver: Driver,
    private readonly context: Context,
  ) {
    this.clockStream = driver.createStream(context, context.gpu.ordinal, "clock");
    // The host sees an event late, never early, so the reading that puts the clock earliest is the best.
    const readings = Array.from({ length: FIRST_SYNC_TRIES }, () => this.readClock(Infinity) as Anchor);
    this.anchor = readings.reduce((best, next) => (next.atMs < this.timeOf(next.event, best) ? next : best));
    this.syncedAtMs = this.anchor.atMs;
  }

  /** `collect` gives the span its times once what `enqueue` queues has run. */
  time(stream: Stream, span: Span, mayLoadCode: boolean, enqueue: () => void): void {
    // CPU devices use the host's own clock.
    if (this.driver.backend !== "cpu") this.resync();
    const [start, end] = [this.takeEvent(), this.takeEvent()];
    this.driver.record(stream, start);
    const calledAtMs = performance.now();
    enqueue();
    const queuedAtMs = performance.now();
    this.driver.record(stream, end);
    const notBeforeMs = mayLoadCode && queuedAtMs - calledAtMs > LOADING_MS ? queuedAtMs : 0;
    const laps = this.laps.get(stream) ?? { running: [], collected: 0 };
    laps.running.push({ span, anchor: this.anchor, start, end, notBeforeMs });
    this.laps.set(stream, laps);
  }

  collect(): void {
    for (const [stream, laps] of this.laps) {
      const { running } = laps;
      while (laps.collected < running.length && this.driver.query(running[laps.collected].end)) {
        const { span, anchor, start, end, notBeforeMs } = running[laps.collected++];
        // A new anchor may set the clock back a little, and viewers drop spans that overlap on a row.
        span.start = Math.max(this.timeOf(start, anchor), notBeforeMs, this.lastEnds.get(stream) ?? 0);
        span.end = Math.max(this.timeOf(end, anchor), span.start);
        this.lastEnds.set(stream, span.end);
        this.spare.push(start, end);
      }
      if (laps.collected === running.length) this.laps.delete(stream);
    }
  }

  close(): void {
    for (const event of this.events) this.driver.destroyEvent(event);
    this.driver.destroyStream(this.clockStream);
  }

  private timeOf(event: Event, anchor: Anchor): number {
    return anchor.atMs + this.driver.elapsedMs(anchor.event, event);
  }

  private resync(): void {
    if (performance.now() < this.syncedAtMs + RESYNC_AFTER_MS) return;
    // The first call after a pause is slow, so it gets a second try.
    this.anchor = this.readClock(RESYNC_PATIENCE_MS) ?? this.readClock(RESYNC_PATIENCE_MS) ?? this.anchor;
    this.syncedAtMs = performance.now();
  }

  private readClock(patienceMs: number): Anchor | undefined {
    const event = this.takeEvent();
    const deadline = performance.now() + patienceMs;
    this.driver.record(this.clockStream, event);
    while (!this.driver.query(event) && performance.now() < deadline) this.driver.advance();
    const atMs = performance.now();
    return atMs < deadline ? { event, atMs } : undefined;
  }

  private takeEvent(): Event {
    const spare = this.spare.pop();
    if (spare !== undefined) return spare;
    const event = this.driver.createEvent(this.context, true);
    this.events.push(event);
    return event;
  }
}
