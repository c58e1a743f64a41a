import type { Event, Note, Stream } from "../driver/driver.js";
import { type Clock, hasSeen, join, type Place, setEntry } from "./clock.js";

/** Enough to explain a race, and a bound for a stream that only ever waits. */
const WAITS_KEPT = 16;

/** One record of an event. */
export interface Signal {
  readonly event: Event;
  readonly stream: Stream;
  readonly clock: Readonly<Clock>;
  readonly note: Note | undefined;
}

export interface Wait {
  readonly event: Event;
  /** What it bound to, which is nothing when the event had never been recorded. */
  readonly signal: Signal | undefined;
  readonly note: Note | undefined;
}

export interface StreamOperation extends Place {
  readonly stream: Stream;
  readonly kind: string;
  readonly note: Note | undefined;
  /** The waits that its stream made since the operation before. */
  readonly waits: readonly Wait[];
  /** Gets the first record on its stream after it. */
  readonly next: { signal?: Signal };
}

export interface HostOperation {
  readonly stream?: undefined;
  readonly note: Note | undefined;
  running: boolean;
}

export type Operation = StreamOperation | HostOperation;

interface Lane extends Place {
  count: number;
  readonly clock: Clock;
  waits: Wait[];
  next: StreamOperation["next"];
}

/**
 * Happens-before, by vector clocks. What the host has seen finish is before everything that it starts from then on,
 * so its clock is consulted beside a stream's, and never merged into it.
 */
export class Order {
  private readonly hostClock: Clock = [];
  private readonly lanes = new Map<Stream, Lane>();
  private readonly signals = new WeakMap<Event, Signal>();
  /** Lanes of destroyed streams. Reusing them keeps clocks short. */
  private readonly retired: Place[] = [];
  private laneCount = 0;

  readonly isFinished = (operation: Operation): boolean =>
    operation.stream === undefined ? !operation.running : hasSeen(this.hostClock, operation);

  /** Tells whether an operation is certain to finish before the next one on `stream` starts. */
  before(stream: Stream): (operation: Operation) => boolean {
    const { clock } = this.laneOf(stream);
    return (operation) => this.isFinished(operation) || (operation.stream !== undefined && hasSeen(clock, operation));
  }

  /** The stream's next operation, which takes its place only on `commit`. */
  propose(stream: Stream, kind: string, note: Note | undefined): StreamOperation {
    const { lane, count, waits, next } = this.laneOf(stream);
    return { stream, lane, count: count + 1, kind, note, waits, next };
  }

  commit(operation: StreamOperation): void {
    const lane = this.laneOf(operation.stream);
    lane.count = Math.max(lane.count, operation.count);
    lane.waits = [];
    setEntry(lane.clock, lane.lane, lane.count);
  }

  record(stream: Stream, event: Event, note: Note | undefined): void {
    const lane = this.laneOf(stream);
    const signal = { event, stream, clock: [...lane.clock], note };
    this.signals.set(event, signal);
    lane.next.signal = signal;
    lane.next = {};
  }

  wait(stream: Stream, event: Event, note: Note | undefined): void {
    const lane = this.laneOf(stream);
    const signal = this.signals.get(event);
    if (signal !== undefined) join(lane.clock, signal.clock);
    if (lane.waits.push({ event, signal, note }) > WAITS_KEPT) lane.waits.shift();
  }

  hostSaw(event: Event): void {
    const signal = this.signals.get(event);
    if (signal !== undefined) join(this.hostClock, signal.clock);
  }

  retire(stream: Stream): void {
    const lane = this.lanes.get(stream);
    this.lanes.delete(stream);
    if (lane !== undefined) this.retired.push(lane);
  }

  private laneOf(stream: Stream): Lane {
    let lane = this.lanes.get(stream);
    if (lane === undefined) {
      const index = this.retired.findIndex((old) => old.count === 0 || hasSeen(this.hostClock, old));
      const place = index < 0 ? { lane: this.laneCount++, count: 0 } : this.retired.splice(index, 1)[0];
      lane = { lane: place.lane, count: place.count, clock: [], waits: [], next: {} };
      this.lanes.set(stream, lane);
    }
    return lane;
  }
}
