import { totalmem } from "node:os";
import { asFerryError, type FerryError } from "../base/errors.js";
import { Fifo } from "../base/fifo.js";
import { GiB } from "../base/text.js";
import type { Driver, Note } from "../driver/driver.js";
import type { PendingWork } from "../memory/allocator.js";
import { type Block, NO_SPANS, type Span } from "../memory/block.js";
import type { Accesses } from "../memory/history.js";
import { Failures, type Origin } from "./failures.js";
import type { Lane } from "./lane.js";
import { Lanes } from "./lanes.js";
import { allRetired, NO_OPERATIONS, Operation, type Task } from "./operation.js";
import { Pump } from "./pump.js";
import { Shortage } from "./shortage.js";
import { Spread } from "./spread.js";

/** Past this many unfinished operations, a call first drives earlier ones forward. */
const QUEUE_LIMIT = 8192;
/** The same goes for the JavaScript memory that they keep alive, though a few calls of any size always fit. */
const WEIGHT_LIMIT = Math.min(4 * GiB, totalmem() / 8);
const MOST_WEIGHT = Math.floor(WEIGHT_LIMIT / 8);
/** A loop that never awaits still retires work this often, while it is young and cheap to collect. */
const CALLS_PER_SWEEP = 256;
/** Whoever waits for one brief operation may have to wait for this many. */
const MOST_UNMARKED = 64;

/** Operations that were recorded instead of run, and the scratch memory that they use. */
export interface Draft {
  readonly operations: Operation[];
  readonly scratch: Block[];
}

/** Takes operations in program order, submits each as soon as it can, and retires them in dependency order. */
export class Scheduler implements PendingWork {
  readonly lanes: Lanes;
  readonly pump = new Pump(this);
  readonly failures = new Failures();
  readonly spread = new Spread();
  readonly shortage = new Shortage();
  /** The call being queued, for the checker and the tracer. */
  note: Note | undefined = undefined;
  draft: Draft | undefined = undefined;
  /** Why nothing can run any more. */
  lost: FerryError | undefined = undefined;
  serial = 0;
  pending = 0;

  private readonly ready = new Fifo<Operation>();
  /** By lane id. */
  private readonly inFlight: Fifo<Operation>[] = [];
  private inFlightCount = 0;
  private readonly externalTasks = new Set<Operation>();
  private barriers: { readonly serial: number; remaining: number; readonly run: () => void }[] = [];
  private calls = 0;
  private origin: Origin = { seen: false };
  private weight = 0;

  constructor(readonly driver: Driver) {
    this.lanes = new Lanes(driver);
  }

  get isActive(): boolean {
    return this.inFlightCount > 0 || this.ready.length > 0;
  }

  add(operation: Operation): Operation {
    if (operation.effect !== "none") for (const span of operation.writes) if (span.watched) tellWatches(span);
    if (this.draft) this.draft.operations.push(operation);
    else this.addLive(operation);
    return operation;
  }

  /** For housekeeping, which is never part of a recording. */
  addLive(operation: Operation): Operation {
    this.admit(operation, this.note);
    return operation;
  }

  /** A step follows earlier users of its own spans and, if it runs on a device, the predecessors of its task. */
  addStep(parent: Operation, step: Operation): Operation {
    step.parent = parent;
    if (step.lane) for (const earlier of parent.after) if (!earlier.retired) step.follow(earlier);
    this.admit(step, parent.note);
    return step;
  }

  /** Ends a task: it takes a ticket on `lane` behind `steps`, or, given no lane, retires once they have. */
  conclude(operation: Operation, lane?: Lane, steps: readonly Operation[] = NO_OPERATIONS): void {
    if (operation.concluded) return;
    operation.concluded = true;
    operation.lane = lane;
    for (const step of steps) operation.follow(step);
    this.externalTasks.delete(operation);
    this.hold(operation);
  }

  /** Marks the operation as failed. It must still be concluded if it is a task. */
  fail(operation: Operation, error: unknown): void {
    const failure = asFerryError(error, "DRIVER", "Queued work failed");
    operation.failure ??= failure;
    if (failure.code === "DEVICE_LOST") this.lose(failure);
  }

  beginCall(): void {
    this.makeRoom();
    this.origin = { seen: false };
  }

  /** Keeps the queue bounded. */
  makeRoom(): void {
    if (++this.calls % CALLS_PER_SWEEP === 0) this.sweep();
    if (this.pending >= QUEUE_LIMIT) this.drive(() => this.pending < QUEUE_LIMIT - CALLS_PER_SWEEP);
    if (this.weight > WEIGHT_LIMIT) this.drive(() => this.weight <= WEIGHT_LIMIT);
  }

  /** Counts JavaScript memory against the queue's limit until the operation retires. */
  weigh(operation: Operation | undefined, bytes: number): void {
    if (!operation || operation.retired) return;
    operation.weight = Math.min(bytes, MOST_WEIGHT);
    this.weight += operation.weight;
  }

  drive(done: () => boolean): void {
    this.pump.drive(done);
  }

  afterUse(block: Block, run: () => void): void {
    const operation = new Operation(NO_SPANS, [block.span()], "none");
    operation.onRetire = run;
    this.addLive(operation);
  }

  /** Calls `run` once everything queued so far has retired. */
  afterAll(run: () => void): void {
    if (this.pending === 0) run();
    else this.barriers.push({ serial: this.serial, remaining: this.pending, run });
  }

  /** Whether those accesses of the span have all finished, and have left it undamaged. */
  isSettled(span: Span, accesses: Accesses): boolean {
    if (this.spread.active && this.spread.causeIn([span], this.serial + 1)) return false;
    return span.history.isOver(span, accesses);
  }

  mayStall(block: Block): boolean {
    return this.externalTasks.size > 0 && block.history.hasHeldWork();
  }

  poll(deadline: number): boolean {
    // CPU devices work only while they are polled, so for them polling is progress.
    const running = this.inFlightCount > 0 && this.driver.backend === "cpu";
    const moved = this.sweep() || this.ready.length > 0;
    for (let count = 1; this.ready.length > 0; count++) {
      this.proceed(this.ready.shift() as Operation);
      if (count % 8 === 0 && performance.now() > deadline) break;
    }
    return moved || running;
  }

  private admit(operation: Operation, note: Note | undefined): void {
    operation.serial = ++this.serial;
    operation.note = note;
    operation.origin = operation.parent?.origin ?? this.origin;
    if (!operation.parent) this.pending++;
    if (operation.task?.external) this.externalTasks.add(operation);
    const { reads, writes } = operation;
    for (let i = 0; i < reads.length; i++) if (reads[i] !== writes[0]) reads[i].history.read(reads[i], operation);
    for (let i = 0; i < writes.length; i++) writes[i].history.write(writes[i], operation);
    this.hold(operation);
  }

  /** A device can wait for what has a ticket. The host waits for what is done. */
  private hold(operation: Operation): void {
    const ticketWillDo = operation.task ? operation.task.awaits === "submitted" : operation.lane !== undefined;
    for (const earlier of operation.after) {
      if (earlier.retired || (ticketWillDo && earlier.queue)) continue;
      const list = ticketWillDo ? "waitingForSubmission" : "waitingForRetirement";
      earlier[list] ??= [];
      earlier[list].push(operation);
      operation.blockers++;
    }
    if (operation.blockers === 0) this.proceed(operation);
  }

  private unblock(waiting: readonly Operation[]): void {
    for (const operation of waiting) if (--operation.blockers === 0) this.ready.push(operation);
    this.pump.wake();
  }

  private proceed(operation: Operation): void {
    operation.failure ??= this.lost;
    if (operation.task) this.start(operation, operation.task);
    else if (operation.lane && !this.isDoomed(operation)) this.submit(operation, operation.lane);
    else this.retire(operation);
  }

  /** A kernel is kept from bytes that are known to be garbage: they could send it anywhere. */
  private isDoomed(operation: Operation): boolean {
    if (!this.spread.active || operation.effect !== "changes" || !allRetired(operation.after)) return false;
    return this.spread.causeIn(operation.reads, operation.serial) !== undefined;
  }

  private start(operation: Operation, task: Task): void {
    operation.task = undefined;
    if (task.awaits === "done" && operation.effect !== "none" && operation.effect !== "copies") {
      operation.failure ??= this.spread.causeIn(operation.reads, operation.serial);
    }
    try {
      task.start(operation);
    } catch (error) {
      this.fail(operation, error);
      this.conclude(operation);
    }
  }

  private submit(operation: Operation, usual: Lane): void {
    const lane = operation.movable ? this.lanes.nearest(operation, usual) : usual;
    if (!this.lost && this.enqueue(operation, lane) === "short of memory") {
      operation.follow(this.addLive(this.shortage.relief(this.inFlight)));
      this.hold(operation);
      return;
    }
    operation.queue = lane;
    operation.sequence = ++lane.submitted;
    this.inFlight[lane.id] ??= new Fifo();
    this.inFlight[lane.id].push(operation);
    this.inFlightCount++;
    this.pump.wake();
    if (operation.waitingForSubmission) this.unblock(operation.waitingForSubmission);
    operation.waitingForSubmission = undefined;
  }

  private enqueue(operation: Operation, lane: Lane): "short of memory" | undefined {
    const { command, note } = operation;
    try {
      let continuesLane = false;
      for (const { queue, sequence, retired } of operation.after) {
        if (retired || !queue) continue;
        if (queue !== lane) lane.waitFor(queue, sequence, note);
        else if (sequence === lane.submitted) continuesLane = true;
      }
      // An event between two operations lets others wait for the first alone.
      if (command && !(operation.brief && continuesLane && lane.unmarked < MOST_UNMARKED)) lane.mark();
    } catch (error) {
      this.lose(error);
      return;
    }
    try {
      if (command && !operation.failure) this.driver.enqueue(lane.stream, command, note);
    } catch (error) {
      if (this.shortage.spares(operation, error)) return "short of memory";
      this.fail(operation.parent ?? operation, error);
    }
  }

  /** Retires what the devices have finished. Returns whether there was any. */
  private sweep(): boolean {
    const before = this.inFlightCount;
    if (before === 0) return false;
    try {
      if (!this.lost) this.driver.advance();
      for (const lane of this.lanes.all) if (lane.busy && !this.lost) lane.poll();
    } catch (error) {
      this.lose(error);
    }
    for (const lane of this.lanes.all) this.retireThrough(lane, this.lost ? lane.submitted : lane.completed);
    return this.inFlightCount !== before;
  }

  private retireThrough(lane: Lane, sequence: number): void {
    const operations = this.inFlight[lane.id];
    for (let next = operations?.peek(); next && next.sequence <= sequence; next = operations.peek()) {
      // What it waited for is done as well, whether or not those lanes have said so.
      for (const earlier of next.after) {
        if (!earlier.retired && earlier.queue) this.retireThrough(earlier.queue, earlier.sequence);
      }
      operations.shift();
      this.inFlightCount--;
      lane.reach(next.sequence);
      this.retire(next);
    }
  }

  private retire(operation: Operation): void {
    const found = operation.verdict?.check();
    operation.failure ??= this.lost ?? found;
    if (operation.failure || this.spread.active) {
      operation.failure = this.spread.apply(operation, operation.serial, operation.failure);
      if (operation.failure) this.failures.add(operation.failure, operation.origin);
    }
    operation.retired = true;
    if (operation.waitingForSubmission) this.unblock(operation.waitingForSubmission);
    if (operation.waitingForRetirement) this.unblock(operation.waitingForRetirement);
    const { onRetire, parent } = operation;
    forgetDetails(operation);
    onRetire?.(operation);
    if (parent) return;
    this.pending--;
    this.weight -= operation.weight;
    if (this.barriers.length > 0) this.passBarriers(operation.serial);
  }

  private passBarriers(serial: number): void {
    for (const barrier of this.barriers) if (serial <= barrier.serial) barrier.remaining--;
    // A later barrier covers all that an earlier one does, so they open in order.
    while (this.barriers[0]?.remaining === 0) this.barriers.shift()?.run();
  }

  private lose(error: unknown): void {
    this.lost ??= asFerryError(error, "DEVICE_LOST", "The driver failed, so restart the process");
    for (const operation of this.externalTasks) if (!operation.task) this.conclude(operation);
    this.pump.wake();
  }
}

function tellWatches({ history, offset, end }: Span): void {
  for (const watch of history.watches ?? []) if (watch.begin < end && offset < watch.end) watch.stale = true;
}

/** Histories keep a retired operation for a while; it must not keep buffers and other operations with it. */
function forgetDetails(operation: Operation): void {
  operation.after = NO_OPERATIONS;
  operation.reads = NO_SPANS;
  operation.writes = NO_SPANS;
  operation.command = undefined;
  operation.parent = undefined;
  operation.verdict = undefined;
  operation.onRetire = undefined;
  operation.waitingForSubmission = undefined;
  operation.waitingForRetirement = undefined;
}
