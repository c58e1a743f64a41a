import { FerryError } from "../../base/errors.js";
import { bufferAt } from "../../base/native.js";
import type { Allocation } from "./memory.js";
import type { CpuGraph, Plan } from "./plan.js";
import type { Policy } from "./policy.js";
import { type CpuStream, Mark, type Step } from "./stream.js";
import type { Starter } from "./work.js";

/** Runs the streams of all CPU devices, on the calling thread. */
export class Engine {
  /** Set for good once a command has faulted. */
  lost: FerryError | undefined;
  private readonly busy = new Set<CpuStream>();
  private turn = 0;
  private lastReport = 0;

  constructor(
    private readonly policy: Policy,
    private readonly starter: Starter,
  ) {}

  run(stream: CpuStream, job: Plan | CpuGraph): void {
    for (const allocation of job.allocations) allocation.users++;
    this.push(stream, { kind: "run", job, work: undefined });
  }

  stamp(stream: CpuStream, allocation: Allocation, address: number, value: number): void {
    allocation.users++;
    this.push(stream, { kind: "stamp", allocation, word: new Int32Array(bufferAt(address, 4)), value });
  }

  record(stream: CpuStream, timed: boolean): Mark {
    const mark = new Mark(timed);
    this.push(stream, { kind: "record", mark });
    return mark;
  }

  wait(stream: CpuStream, mark: Mark): void {
    if (mark.reachedAtMs === undefined) this.push(stream, { kind: "wait", mark });
  }

  isReported(mark: Mark): boolean {
    return mark.reportedFrom <= this.turn;
  }

  advance(): void {
    this.turn++;
    this.policy.takeTurn(this.busy, this.step);
  }

  /** Blocks, as a synchronizing CUDA call does. */
  advanceUntil(isDone: () => boolean): void {
    while (this.busy.size > 0 && !isDone()) this.advance();
  }

  abandonWork(): void {
    this.busy.clear();
  }

  private push(stream: CpuStream, step: Step): void {
    stream.push(step);
    this.busy.add(stream);
  }

  private readonly step = (stream: CpuStream): boolean => {
    const step = stream.front as Step;
    if (step.kind === "record") this.reach(step.mark);
    if (step.kind === "stamp") {
      Atomics.store(step.word, 0, step.value);
      step.allocation.users--;
    }
    if (step.kind === "run") {
      try {
        step.work ??= this.starter.start(step.job);
        if (!step.work.step()) return true;
      } catch (cause) {
        this.lose(stream, cause);
        return false;
      }
      for (const allocation of step.job.allocations) allocation.users--;
    }
    stream.shift();
    if (stream.front !== undefined) return true;
    this.busy.delete(stream);
    // Whoever polls a timed event to set a clock by it must see it at once, as on a GPU.
    return !(step.kind === "record" && step.mark.timed);
  };

  private reach(mark: Mark): void {
    mark.reachedAtMs = performance.now();
    // Late, but never before an event that was reached earlier: the host must not see an effect without its cause.
    this.lastReport = Math.max(this.lastReport, this.turn + this.policy.reportDelay());
    mark.reportedFrom = this.lastReport;
  }

  private lose(stream: CpuStream, cause: unknown): void {
    const reason = cause instanceof Error ? cause.message : cause;
    const message = `Device ${stream.device} failed: ${reason}. No device can be used again; restart the process.`;
    this.lost = new FerryError("DEVICE_LOST", message, { cause });
    this.abandonWork();
  }
}
