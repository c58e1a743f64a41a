import { type Job, runJob } from "./job.js";

export const SEATS = 16;

// The control block has a cache line for each seat, and one for each of the words after them.
const LINE = 16;
const UNCLAIMED = 0;
const UNFINISHED = 1;
const RESULT = 2;
const SIGNAL = LINE * SEATS;
const SLEEPERS = SIGNAL + LINE;
const PRESENT = SLEEPERS + LINE;
const CURSOR = PRESENT + LINE;
const CONTROL_WORDS = CURSOR + LINE;

/** Doubles to a seat: the job's five fields and its stride, padded to a cache line. */
const FIELDS = 8;

/** Threads stay awake this long after the last job was posted, since waking takes longer than a small job. */
const SPIN_MS = 0.5;

/**
 * Jobs in shared memory. The main thread posts them, and all the copy threads work on the oldest, each claiming one
 * stride of it at a time. So a chunk is soon ready, and the main thread can stop them all within a stride.
 */
export class Board {
  private readonly control: Int32Array;
  private readonly fields: Float64Array;

  constructor(readonly memory: SharedArrayBuffer = new SharedArrayBuffer(4 * CONTROL_WORDS + 8 * FIELDS * SEATS)) {
    this.control = new Int32Array(memory, 0, CONTROL_WORDS);
    this.fields = new Float64Array(memory, 4 * CONTROL_WORDS);
  }

  /** How many copy threads have started and are not asleep. */
  get awake(): number {
    return Atomics.load(this.control, PRESENT) - Atomics.load(this.control, SLEEPERS);
  }

  post(seat: number, job: Job, stride: number): void {
    const at = seat * FIELDS;
    const strides = Math.max(1, Math.ceil(job.bytes / stride));
    this.fields[at] = job.kind;
    this.fields[at + 1] = job.to;
    this.fields[at + 2] = job.from;
    this.fields[at + 3] = job.bytes;
    this.fields[at + 4] = job.fd;
    this.fields[at + 5] = stride;
    this.control[seat * LINE + RESULT] = 0;
    this.control[seat * LINE + UNFINISHED] = strides;
    this.offer(seat, strides);
  }

  /** Lets the threads have the last so many strides of a job. */
  offer(seat: number, strides: number): void {
    Atomics.store(this.control, seat * LINE + UNCLAIMED, strides);
  }

  /** Takes back the strides that no thread has claimed, and returns how many they are. */
  withdraw(seat: number): number {
    return Atomics.exchange(this.control, seat * LINE + UNCLAIMED, 0);
  }

  /** Strides that are unclaimed, withdrawn or running. */
  unfinished(seat: number): number {
    return Atomics.load(this.control, seat * LINE + UNFINISHED);
  }

  /** Of the first stride that failed, or 0. */
  result(seat: number): number {
    return Atomics.load(this.control, seat * LINE + RESULT);
  }

  /** Tells the threads of new work. Waking one is slow, so it wakes one at most, and that one wakes more. */
  ring(): void {
    Atomics.add(this.control, SIGNAL, 1);
    if (this.awake === 0) Atomics.notify(this.control, SIGNAL, 1);
  }

  /** Seats are filled in turn, so the first from the cursor on that has work holds the oldest. */
  oldest(): number {
    const cursor = Atomics.load(this.control, CURSOR);
    for (let step = 0; step < SEATS; step++) {
      const seat = (cursor + step) % SEATS;
      if (Atomics.load(this.control, seat * LINE + UNCLAIMED) > 0) return seat;
    }
    return -1;
  }

  /** Runs the seat's next stride, unless another thread claims it first. */
  work(seat: number): void {
    const { fields, control } = this;
    const left = Atomics.load(control, seat * LINE + UNCLAIMED);
    if (left === 0 || Atomics.compareExchange(control, seat * LINE + UNCLAIMED, left, left - 1) !== left) return;
    if (left === 1) Atomics.store(control, CURSOR, seat + 1);
    // Only now are the fields sure to stay: a seat is not reused while a stride of it is unfinished.
    const at = seat * FIELDS;
    const [total, stride] = [fields[at + 3], fields[at + 5]];
    const offset = Math.max(0, Math.ceil(total / stride) - left) * stride;
    const bytes = Math.min(stride, total - offset);
    const job = {
      kind: fields[at],
      to: fields[at + 1] + offset,
      from: fields[at + 2] + offset,
      bytes,
      fd: fields[at + 4],
    };
    const result = runJob(job);
    if (result !== 0) Atomics.compareExchange(control, seat * LINE + RESULT, 0, result);
    Atomics.sub(control, seat * LINE + UNFINISHED, 1);
  }

  /** The life of a copy thread. */
  serve(): never {
    const { control } = this;
    Atomics.add(control, PRESENT, 1);
    for (;;) {
      const signal = Atomics.load(control, SIGNAL);
      const seat = this.oldest();
      if (seat < 0) {
        this.rest(signal);
        continue;
      }
      if (Atomics.load(control, SLEEPERS) > 0) Atomics.notify(control, SIGNAL, 2);
      this.work(seat);
    }
  }

  private rest(signal: number): void {
    for (const until = performance.now() + SPIN_MS; performance.now() < until; ) {
      if (Atomics.load(this.control, SIGNAL) !== signal) return;
    }
    Atomics.add(this.control, SLEEPERS, 1);
    Atomics.wait(this.control, SIGNAL, signal);
    Atomics.sub(this.control, SLEEPERS, 1);
  }
}
