import { type Job, runJob } from "./job.js";

export const SEATS = 32;

const EMPTY = 0;
const POSTED = 1;
const RUNNING = 2;
const DONE = 3;

// Words of the control block, after one state for each seat. Those that change often have a cache line each.
const SIGNAL = SEATS;
const SLEEPERS = SEATS + 16;
const PRESENT = SEATS + 32;
const CONTROL_WORDS = SEATS + 48;

/** Doubles to a seat: the job's five fields and its result, padded to a cache line. */
const FIELDS = 8;
const RESULT = 5;

/** A thread that has just worked stays awake this long, since waking it takes longer than a small job. */
const SPIN_MS = 0.3;

/** Jobs in shared memory. The main thread posts them and copy threads claim them, with no message between. */
export class Board {
  private readonly control: Int32Array;
  private readonly fields: Float64Array;

  constructor(readonly memory: SharedArrayBuffer = new SharedArrayBuffer(4 * CONTROL_WORDS + 8 * FIELDS * SEATS)) {
    this.control = new Int32Array(memory, 0, CONTROL_WORDS);
    this.fields = new Float64Array(memory, 4 * CONTROL_WORDS);
  }

  /** How many copy threads have started. */
  get present(): number {
    return Atomics.load(this.control, PRESENT);
  }

  post(seat: number, job: Job): void {
    const at = seat * FIELDS;
    this.fields[at] = job.kind;
    this.fields[at + 1] = job.to;
    this.fields[at + 2] = job.from;
    this.fields[at + 3] = job.bytes;
    this.fields[at + 4] = job.fd;
    Atomics.store(this.control, seat, POSTED);
  }

  /** Tells the threads of new jobs. It wakes only one, to spare the main thread: that one wakes others. */
  ring(): void {
    Atomics.add(this.control, SIGNAL, 1);
    this.wake(1);
  }

  /** Takes a job back, unless a thread has begun it. */
  withdraw(seat: number): boolean {
    return Atomics.compareExchange(this.control, seat, POSTED, EMPTY) === POSTED;
  }

  /** The result of a finished job. */
  result(seat: number): number | undefined {
    return Atomics.load(this.control, seat) === DONE ? this.fields[seat * FIELDS + RESULT] : undefined;
  }

  /** The life of a copy thread. */
  serve(): never {
    Atomics.add(this.control, PRESENT, 1);
    let awakeUntil = 0;
    let seat = 0;
    for (;;) {
      const signal = Atomics.load(this.control, SIGNAL);
      const posted = this.findPosted(seat);
      if (posted < 0) {
        this.rest(signal, awakeUntil);
      } else if (Atomics.compareExchange(this.control, posted, POSTED, RUNNING) === POSTED) {
        seat = posted;
        if (this.findPosted(seat) >= 0) this.wake(2);
        this.run(seat);
        awakeUntil = performance.now() + SPIN_MS;
      }
    }
  }

  /** Seats are filled in turn, so the first after a thread's last one tends to hold the oldest job. */
  private findPosted(after: number): number {
    for (let step = 1; step <= SEATS; step++) {
      const seat = (after + step) % SEATS;
      if (Atomics.load(this.control, seat) === POSTED) return seat;
    }
    return -1;
  }

  private run(seat: number): void {
    const { fields } = this;
    const at = seat * FIELDS;
    const job = {
      kind: fields[at],
      to: fields[at + 1],
      from: fields[at + 2],
      bytes: fields[at + 3],
      fd: fields[at + 4],
    };
    fields[at + RESULT] = runJob(job);
    Atomics.store(this.control, seat, DONE);
  }

  private rest(signal: number, awakeUntil: number): void {
    while (performance.now() < awakeUntil) if (Atomics.load(this.control, SIGNAL) !== signal) return;
    Atomics.add(this.control, SLEEPERS, 1);
    Atomics.wait(this.control, SIGNAL, signal);
    Atomics.sub(this.control, SLEEPERS, 1);
  }

  private wake(threads: number): void {
    if (Atomics.load(this.control, SLEEPERS) > 0) Atomics.notify(this.control, SIGNAL, threads);
  }
}
