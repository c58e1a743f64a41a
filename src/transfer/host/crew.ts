import type { Worker } from "node:worker_threads";
import { Fifo } from "../../base/fifo.js";
import { KiB, MiB } from "../../base/text.js";
import type { Poller, Pump } from "../../schedule/pump.js";
import { Board, SEATS } from "./board.js";
import { startCopyThreads } from "./copy-thread.js";
import { type Job, runJob } from "./job.js";

/** A job as the main thread knows it. */
export interface Errand {
  readonly bytes: number;
  /** It touches JavaScript memory, which can be freed whenever other JavaScript runs. */
  readonly borrows: boolean;
  /** It may wait for a disk. */
  readonly blocks: boolean;
  /** Called just before each try, with no JavaScript between. Returns nothing when the job is not to run. */
  prepare(): Job | undefined;
  finish(result: number): void;
}

/** A program that moves less than this never starts a thread. */
const BYTES_BEFORE_THREADS = 8 * MiB;
/** The main thread can copy this much without leaving the devices and the other threads idle for long. */
const QUICK_BYTES = 256 * KiB;
/** With fewer threads than this, one more pair of hands is worth more than a prompt main thread. */
const FEW_THREADS = 4;

/** The threads that move bytes between pinned memory and JavaScript arrays or files. They make no driver call. */
export class Crew implements Poller {
  backlog = 0;
  private readonly board = new Board();
  private readonly waiting = new Fifo<Errand>();
  private readonly withdrawn: Errand[] = [];
  private readonly seated: (Errand | undefined)[] = new Array(SEATS).fill(undefined);
  private seatedCount = 0;
  private nextSeat = 0;
  private bytesEver = 0;
  private leader: Worker | undefined = undefined;

  constructor(
    private readonly pump: Pump,
    private threads: number,
  ) {}

  /** For a transfer too small to be worth a thread. */
  runNow(errand: Errand): void {
    const job = errand.prepare();
    errand.finish(job ? runJob(job) : 0);
  }

  post(errand: Errand): void {
    if (this.backlog === 0) this.pump.add(this);
    this.backlog += errand.bytes;
    this.bytesEver += errand.bytes;
    this.waiting.push(errand);
  }

  poll(deadline: number): boolean {
    if (!this.leader && this.threads > 0 && this.bytesEver >= BYTES_BEFORE_THREADS) this.hire();
    const collected = this.collect();
    const { present } = this.board;
    if (performance.now() >= deadline) return collected;
    const helped = !collected && this.seatedCount >= present && this.help(present);
    return this.seat(present) || helped || collected;
  }

  /** Takes back the jobs on borrowed memory that have not begun, and waits for those that have. */
  pause(): void {
    if (this.seatedCount === 0) return;
    this.seated.forEach((errand, seat) => {
      if (!errand?.borrows || !this.board.withdraw(seat)) return;
      this.withdrawn.push(errand);
      this.vacate(seat);
    });
    this.seated.forEach((errand, seat) => {
      while (errand?.borrows && this.board.result(seat) === undefined);
    });
  }

  async close(): Promise<void> {
    await this.leader?.terminate();
  }

  private hire(): void {
    const workAlone = (): void => {
      this.threads = 0;
    };
    try {
      this.leader = startCopyThreads(this.board.memory, this.threads, workAlone);
    } catch {
      workAlone();
    }
  }

  private collect(): boolean {
    const before = this.seatedCount;
    for (let step = 0; step < SEATS && this.seatedCount > 0; step++) {
      const seat = (this.nextSeat + step) % SEATS;
      const errand = this.seated[seat];
      const result = errand && this.board.result(seat);
      if (!errand || result === undefined) continue;
      this.vacate(seat);
      this.finish(errand, result);
    }
    return this.seatedCount !== before;
  }

  /** Keeps a job or two ready beyond those that are running. */
  private seat(present: number): boolean {
    const wanted = present === 0 ? 0 : Math.min(SEATS, present + 2);
    let moved = false;
    while (this.seatedCount < wanted && this.peek()) {
      const errand = this.take();
      const job = errand.prepare();
      moved = true;
      if (!job) {
        this.finish(errand, 0);
        continue;
      }
      while (this.seated[this.nextSeat]) this.nextSeat = (this.nextSeat + 1) % SEATS;
      this.seated[this.nextSeat] = errand;
      this.seatedCount++;
      this.board.post(this.nextSeat, job);
      this.nextSeat = (this.nextSeat + 1) % SEATS;
    }
    if (moved) this.board.ring();
    return moved;
  }

  /** Does one job on the main thread, if that will not hold things up. */
  private help(present: number): boolean {
    const errand = this.peek();
    if (!errand) return false;
    const threadsExpected = this.leader !== undefined && this.threads > 0;
    if (errand.blocks ? threadsExpected : present >= FEW_THREADS && errand.bytes > QUICK_BYTES) return false;
    const job = this.take().prepare();
    this.finish(errand, job ? runJob(job) : 0);
    return true;
  }

  private peek(): Errand | undefined {
    return this.withdrawn[0] ?? this.waiting.peek();
  }

  private take(): Errand {
    return (this.withdrawn.shift() ?? this.waiting.shift()) as Errand;
  }

  private vacate(seat: number): void {
    this.seated[seat] = undefined;
    this.seatedCount--;
  }

  private finish(errand: Errand, result: number): void {
    this.backlog -= errand.bytes;
    if (this.backlog === 0) this.pump.remove(this);
    errand.finish(result);
  }
}
