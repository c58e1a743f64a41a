import { KiB } from "../../base/text.js";
import { COPY, type Job, runJob } from "./job.js";

export const SEATS = 32;

const EMPTY = 0;
const POSTED = 1;
const RUNNING = 2;
const DONE = 3;

// Words of the control block, after one state for each seat. Each has a cache line to itself.
const SIGNAL = SEATS;
const SLEEPERS = SEATS + 16;
const PRESENT = SEATS + 32;
const CURSOR = SEATS + 48;
const HALTED = SEATS + 64;
const CONTROL_WORDS = SEATS + 80;

/** Doubles to a seat: the job's five fields, its result and its progress, padded to a cache line. */
const FIELDS = 8;
const RESULT = 5;
const PROGRESS = 6;

/** A copy looks this often whether it must stop, which is then how long the main thread waits for it. */
const STRIDE_BYTES = Number(process.env.T_STRIDE ?? 256) * KiB;
/** Threads stay awake this long after the last job was posted, since waking takes longer than a small job. */
const SPIN_MS = Number(process.env.T_SPIN ?? 0.5);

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

  get sleepers(): number {
    return Atomics.load(this.control, SLEEPERS);
  }

  post(seat: number, job: Job): void {
    const at = seat * FIELDS;
    this.fields[at] = job.kind;
    this.fields[at + 1] = job.to;
    this.fields[at + 2] = job.from;
    this.fields[at + 3] = job.bytes;
    this.fields[at + 4] = job.fd;
    this.fields[at + PROGRESS] = 0;
    this.resume(seat);
  }

  /** Posts again what is left of a job that was stopped. */
  resume(seat: number): void {
    Atomics.store(this.control, seat, POSTED);
  }

  /** Tells the threads of new jobs. Waking one is slow, so it wakes one at most, and that one wakes more. */
  ring(): void {
    Atomics.add(this.control, SIGNAL, 1);
    if (this.sleepers === this.present) Atomics.notify(this.control, SIGNAL, 1);
  }

  /** While halted, a thread leaves a copy at the end of its stride. */
  halt(halted: boolean): void {
    Atomics.store(this.control, HALTED, halted ? 1 : 0);
  }

  /** Takes a job from the threads, which must be halted if they have begun it. Returns whether some of it is left. */
  stop(seat: number): boolean {
    let state: number;
    do state = Atomics.compareExchange(this.control, seat, POSTED, EMPTY);
    while (state === RUNNING);
    return state !== DONE;
  }

  /** Claims a job that no thread has, for the main thread to run. */
  claim(seat: number): boolean {
    return Atomics.compareExchange(this.control, seat, POSTED, RUNNING) === POSTED;
  }

  /** The result of a finished job. */
  result(seat: number): number | undefined {
    return Atomics.load(this.control, seat) === DONE ? this.fields[seat * FIELDS + RESULT] : undefined;
  }

  /** Seats are filled in turn, so the first posted one from the cursor on holds the oldest job. */
  oldestPosted(): number {
    const cursor = Atomics.load(this.control, CURSOR);
    for (let step = 0; step < SEATS; step++) {
      const seat = (cursor + step) % SEATS;
      if (Atomics.load(this.control, seat) === POSTED) return seat;
    }
    return -1;
  }

  /** Runs a claimed job until it is done or halted. */
  run(seat: number): void {
    const { fields, control } = this;
    const at = seat * FIELDS;
    const [kind, bytes] = [fields[at], fields[at + 3]];
    Atomics.store(control, CURSOR, seat + 1);
    let done = fields[at + PROGRESS];
    do {
      const stride = kind === COPY ? Math.min(STRIDE_BYTES, bytes - done) : bytes;
      const job = { kind, to: fields[at + 1] + done, from: fields[at + 2] + done, bytes: stride, fd: fields[at + 4] };
      fields[at + RESULT] = runJob(job);
      done += stride;
    } while (done < bytes && Atomics.load(control, HALTED) === 0);
    fields[at + PROGRESS] = done;
    Atomics.store(control, seat, done < bytes ? POSTED : DONE);
  }

  /** The life of a copy thread. */
  serve(): never {
    Atomics.add(this.control, PRESENT, 1);
    for (;;) {
      const signal = Atomics.load(this.control, SIGNAL);
      const seat = Atomics.load(this.control, HALTED) === 0 ? this.oldestPosted() : -1;
      if (seat < 0) {
        this.rest(signal);
      } else if (this.claim(seat)) {
        if (this.sleepers > 0 && this.oldestPosted() >= 0) Atomics.notify(this.control, SIGNAL, 2);
        this.run(seat);
      }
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
