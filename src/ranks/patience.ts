import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { FerryError } from "../base/errors.js";
import { abortError } from "../schedule/outcome.js";
import { nameRanks } from "./control/messages.js";
import type { Meeting } from "./meetings.js";

const CHECK_EVERY_MS = 10;
/** A call that blocks gets at least this long, since giving up on it costs the process. */
const LEAST_BLOCKING_MS = 1000;

/** When to stop waiting for ranks to join. */
export class Patience {
  private readonly deadline: number;

  constructor(
    private readonly timeoutMs: number,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.deadline = performance.now() + timeoutMs;
  }

  /** Throws if it is time to give up on `who`. */
  check(who: string): void {
    const failure = this.reasonToGiveUp(who);
    if (failure) throw failure;
  }

  attend<Value>(meeting: Meeting, value: Value): Promise<Value[]> {
    const timer = setInterval(() => {
      const failure = this.reasonToGiveUp(nameRanks(meeting.ranks));
      if (failure) meeting.fail(failure);
    }, CHECK_EVERY_MS);
    return meeting.attend(value).finally(() => clearInterval(timer));
  }

  /** Makes a native call that waits for other ranks and cannot be interrupted. If time runs out, the process ends. */
  async block<Result>(who: string, call: () => Result): Promise<Result> {
    const done = new Int32Array(new SharedArrayBuffer(4));
    const timeoutMs = Math.max(this.deadline - performance.now(), LEAST_BLOCKING_MS);
    const workerData = { done, timeoutMs, message: this.complaint(who) };
    await once(new Worker(new URL("./watchdog.js", import.meta.url), { workerData, execArgv: [] }), "online");
    try {
      return call();
    } finally {
      Atomics.store(done, 0, 1);
      Atomics.notify(done, 0);
    }
  }

  private reasonToGiveUp(who: string): FerryError | undefined {
    if (this.signal?.aborted) return abortError(this.signal);
    return performance.now() > this.deadline ? new FerryError("JOIN_TIMEOUT", this.complaint(who)) : undefined;
  }

  private complaint(who: string): string {
    return (
      `No word from ${who} within ${this.timeoutMs} ms of join. Every rank must call join; if some are slow to ` +
      "start, raise the timeout option or GPUFERRY_JOIN_TIMEOUT."
    );
  }
}
