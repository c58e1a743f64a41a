import type { FerryError } from "../../base/errors.js";
import { NO_SPANS, type Span } from "../../memory/block.js";
import type { Lane } from "../../schedule/lane.js";
import type { Operation } from "../../schedule/operation.js";
import type { Poller } from "../../schedule/pump.js";
import type { Seat } from "../seat.js";
import { runStep } from "../steps.js";
import { DATA_TYPES, IN_PROGRESS, type NcclCall, nccl, OPERATIONS, UNIQUE_ID_BYTES } from "./library.js";

const BYTES = DATA_TYPES.Uint8Array;
/** A kernel whose network has failed spins for ever, and NCCL says so only when asked. */
const HEALTH_CHECK_MS = 250;
const GRACE_MS = 2000;
/** After this long, the millisecond that polling from a timer adds no longer matters. */
const CLOSE_WATCH_MS = 100;

/** NCCL takes its device from the current context. */
function withContext({ engine, home }: Seat, run: () => void): void {
  const { stream } = engine.scheduler.lanes.of(home, "rank nccl setup");
  engine.driver.enqueue(stream, { kind: "native", reads: NO_SPANS, writes: NO_SPANS, run });
}

/** In hex. */
export function newUniqueId(seat: Seat): string {
  const id = Buffer.alloc(UNIQUE_ID_BYTES);
  withContext(seat, () => nccl().call("ncclGetUniqueId", id));
  return id.toString("hex");
}

/** An NCCL communicator on the world's device, and the stream that its calls run on. */
export class Communicator implements Poller {
  readonly external = true;
  private readonly handle: bigint;
  private readonly lane: Lane;
  private running = 0;
  private lastCall = 0;
  private timer: NodeJS.Timeout | undefined = undefined;
  private failure: FerryError | undefined = undefined;
  private loss: { readonly failure: FerryError; readonly at: number } | undefined = undefined;
  private hasEnded = false;

  /** Blocks until all `size` ranks have called it. */
  constructor(
    private readonly seat: Seat,
    name: `rank ${string}`,
    uniqueId: string,
    size: number,
    rank: number,
  ) {
    const handle = new BigUint64Array(1);
    const id = { internal: Buffer.from(uniqueId, "hex") };
    withContext(seat, () => nccl().call("ncclCommInitRank", handle, size, id, rank));
    this.handle = handle[0];
    this.lane = seat.engine.scheduler.lanes.of(seat.home, name);
  }

  get isBusy(): boolean {
    return this.running > 0;
  }

  /** Only keeps the pump from backing off. */
  poll(): boolean {
    return performance.now() - this.lastCall < CLOSE_WATCH_MS;
  }

  send(task: Operation, span: Span, to: number, done: () => void): void {
    this.run(task, [span], NO_SPANS, "ncclSend", [span.address, span.bytes, BYTES, to], done);
  }

  receive(task: Operation, span: Span, from: number, done: () => void): void {
    this.run(task, NO_SPANS, [span], "ncclRecv", [span.address, span.bytes, BYTES, from], done);
  }

  broadcast(task: Operation, span: Span, root: number, done: () => void): void {
    const [reads, writes] = root === this.seat.rank ? [[span], NO_SPANS] : [NO_SPANS, [span]];
    this.run(task, reads, writes, "ncclBroadcast", [span.address, span.address, span.bytes, BYTES, root], done);
  }

  allReduce(
    task: Operation,
    span: Span,
    length: number,
    type: string,
    op: keyof typeof OPERATIONS,
    done: () => void,
  ): void {
    const args = [span.address, span.address, length, DATA_TYPES[type], OPERATIONS[op]];
    this.run(task, NO_SPANS, [span], "ncclAllReduce", args, done);
  }

  /** `part` is apart from `whole`, or else is this rank's own piece of it. */
  allGather(task: Operation, part: Span, whole: Span, done: () => void): void {
    this.run(task, [part], [whole], "ncclAllGather", [part.address, whole.address, part.bytes, BYTES], done);
  }

  /** Later calls fail. Those that are running get a moment, since that rank may have done its part in them. */
  loseRank(failure: FerryError): void {
    this.loss ??= { failure, at: performance.now() };
  }

  /** Stops its kernels, which would wait for ever for a rank that has gone. */
  abortIfBusy(failure: FerryError): void {
    if (this.running === 0) return;
    this.failure ??= failure;
    this.abort();
  }

  abort(): void {
    this.end("ncclCommAbort");
  }

  close(): void {
    clearInterval(this.timer);
    this.end(this.seat.engine.scheduler.lost ? "ncclCommAbort" : "ncclCommDestroy");
  }

  private end(call: "ncclCommAbort" | "ncclCommDestroy"): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    nccl().call(call, this.handle);
  }

  private run(
    task: Operation,
    reads: readonly Span[],
    writes: readonly Span[],
    name: NcclCall,
    args: unknown[],
    done: () => void,
  ): void {
    const run = (stream: bigint): void => {
      task.failure ??= this.loss?.failure;
      if (!this.failure && !this.loss) nccl().call(name, ...args, this.handle, stream);
    };
    const { scheduler } = this.seat.engine;
    this.lastCall = performance.now();
    if (this.running++ === 0) scheduler.pump.add(this);
    this.timer ??= setInterval(() => this.checkHealth(), HEALTH_CHECK_MS).unref();
    runStep(scheduler, task, this.lane, { kind: "native", reads, writes, run }, () => {
      if (--this.running === 0) scheduler.pump.remove(this);
      task.failure ??= this.failure;
      done();
    });
  }

  private checkHealth(): void {
    if (this.running === 0 || this.failure) {
      clearInterval(this.timer);
      this.timer = undefined;
      return;
    }
    if (this.loss && performance.now() > this.loss.at + GRACE_MS) {
      this.abortIfBusy(this.loss.failure);
      return;
    }
    const status = new Int32Array(1);
    nccl().call("ncclCommGetAsyncError", this.handle, status);
    if (status[0] !== 0 && status[0] !== IN_PROGRESS)
      this.abortIfBusy(nccl().explain("ncclCommGetAsyncError", status[0]));
  }
}
