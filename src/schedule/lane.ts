import { Fifo } from "../base/fifo.js";
import type { Driver, Event, Note, Stream } from "../driver/driver.js";
import type { Place } from "../memory/place.js";

/** An event that stands for every ticket of a lane up to `sequence`. */
interface Mark {
  readonly sequence: number;
  readonly event: Event;
  readonly clock: readonly number[];
}

export interface SyncCounts {
  events: number;
  waits: number;
}

/** A stream and its tickets. A ticket is a lane and a sequence number; events are recorded only when one is needed. */
export class Lane {
  submitted = 0;
  completed = 0;
  private marked = 0;
  private readonly marks = new Fifo<Mark>();
  private readonly spareEvents: Event[] = [];
  /** By lane id, the last ticket that this lane is known to follow. Replaced, never changed, since marks share it. */
  private clock: readonly number[] = [];

  constructor(
    private readonly driver: Driver,
    readonly id: number,
    readonly place: Place,
    readonly stream: Stream,
    private readonly counts: SyncCounts,
  ) {}

  get busy(): boolean {
    return this.completed < this.submitted;
  }

  get unmarked(): number {
    return this.submitted - Math.max(this.marked, this.completed);
  }

  /** Lets all that is submitted so far be waited for without what comes next. */
  mark(): void {
    if (this.unmarked === 0) return;
    const event = this.spareEvents.pop() ?? this.driver.createEvent(this.stream.context, false);
    this.marks.push({ sequence: this.submitted, event, clock: this.clock });
    this.marked = this.submitted;
    this.driver.record(this.stream, event);
    this.counts.events++;
  }

  /** Whether whatever is submitted here next already runs after that ticket. */
  follows(other: Lane, sequence: number): boolean {
    return other === this || sequence <= other.completed || sequence <= (this.clock[other.id] ?? 0);
  }

  waitFor(other: Lane, sequence: number, note: Note | undefined): void {
    if (this.follows(other, sequence)) return;
    // Earlier work here must stay reachable without this wait.
    this.mark();
    const mark = other.markCovering(sequence);
    this.driver.wait(this.stream, mark.event, note);
    this.counts.waits++;
    const clock: number[] = [];
    const length = Math.max(this.clock.length, mark.clock.length, other.id + 1);
    for (let id = 0; id < length; id++) clock.push(Math.max(this.clock[id] ?? 0, mark.clock[id] ?? 0));
    clock[other.id] = mark.sequence;
    this.clock = clock;
  }

  /** Asks the driver how far the stream has got. */
  poll(): void {
    this.mark();
    // A query costs six times as much when the answer is yes, so the search goes from the newest mark down.
    const { marks, driver } = this;
    for (let index = marks.length - 1; index >= 0; index = index === 0 ? -1 : index >> 1) {
      if (!driver.query(marks.at(index).event)) continue;
      this.reach(marks.at(index).sequence);
      return;
    }
  }

  /** Takes note that the ticket is done. */
  reach(sequence: number): void {
    if (sequence > this.completed) this.completed = sequence;
    for (let mark = this.marks.peek(); mark && mark.sequence <= this.completed; mark = this.marks.peek()) {
      this.spareEvents.push(mark.event);
      this.marks.shift();
    }
  }

  close(): void {
    this.reach(this.submitted);
    for (const event of this.spareEvents.splice(0)) this.driver.destroyEvent(event);
    this.driver.destroyStream(this.stream);
  }

  private markCovering(sequence: number): Mark {
    if (sequence > this.marked) this.mark();
    let low = 0;
    let high = this.marks.length - 1;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.marks.at(middle).sequence < sequence) low = middle + 1;
      else high = middle;
    }
    return this.marks.at(low);
  }
}
