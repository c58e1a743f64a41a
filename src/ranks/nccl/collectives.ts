import type { FerryError } from "../../base/errors.js";
import { Fifo } from "../../base/fifo.js";
import { NO_SPANS, type Span } from "../../memory/block.js";
import type { ArrayView } from "../../runtime/array.js";
import { copy } from "../../runtime/copy.js";
import { withScratch } from "../../runtime/reduce.js";
import type { ReduceOp } from "../../runtime/types.js";
import type { Operation } from "../../schedule/operation.js";
import type { Collectives } from "../collectives.js";
import type { Party } from "../control/post.js";
import { gate } from "../gate.js";
import type { Meeting } from "../meetings.js";
import { isAtHome, type Seat } from "../seat.js";
import type { Communicator } from "./communicator.js";
import { DATA_TYPES } from "./library.js";

interface Turn {
  readonly meeting: Meeting;
  /** The root of a broadcast starts first, since the others' kernels could only hold their GPUs until it had. */
  readonly leads: boolean;
  launch: (() => void) | undefined;
}

/** Collectives on NCCL. One is queued on the GPU only once every rank has said that it is ready for the same one. */
export class NcclCollectives implements Collectives, Party {
  /** NCCL pairs up the ranks' calls by their order. */
  private readonly turns = new Fifo<Turn>();
  private readonly leavers = new Set<number>();
  /** Turns that are waiting, starting or running. */
  private unfinished = 0;

  /** `fallback` takes what NCCL cannot, by rules that give every rank the same answer. */
  constructor(
    private readonly seat: Seat,
    private readonly communicator: Communicator,
    private readonly fallback: Collectives,
    private readonly flush: () => void,
  ) {
    seat.post.admit(this);
    seat.post.on("ncclDone", (_, from) => this.onLeaving(from));
  }

  /** For the news that a rank has gone, without which a running call might never end. */
  get isWaiting(): boolean {
    return this.communicator.isBusy;
  }

  get isStill(): boolean {
    this.advance();
    return this.unfinished === 0;
  }

  broadcast(meeting: Meeting, array: ArrayView, root: number): Operation[] {
    if (array.length === 0) return this.fallback.broadcast(meeting, array, root);
    const isRoot = root === this.seat.rank;
    return this.run(meeting, isRoot ? array : undefined, isRoot ? undefined : array, (task, from, to, done) =>
      this.communicator.broadcast(task, (from ?? to) as Span, root, done),
    );
  }

  allReduce(meeting: Meeting, array: ArrayView, op: ReduceOp): Operation[] {
    const { length, dtype } = array;
    if (length === 0 || DATA_TYPES[dtype.name] === undefined) return this.fallback.allReduce(meeting, array, op);
    return this.run(meeting, array, array, (task, span, _, done) =>
      this.communicator.allReduce(task, span as Span, length, dtype.name, op, done),
    );
  }

  allGather(meeting: Meeting, part: ArrayView, whole: ArrayView): Operation[] {
    if (part.length === 0) return this.fallback.allGather(meeting, part, whole);
    const own = whole.subarray(this.seat.rank * part.length, (this.seat.rank + 1) * part.length);
    // NCCL takes a part that overlaps the whole only in its own place.
    const overlaps = part.overlaps(whole);
    if (overlaps) copy(own, part);
    return this.run(meeting, overlaps ? own : part, whole, (task, from, to, done) =>
      this.communicator.allGather(task, from as Span, to as Span, done),
    );
  }

  /** For a process that ends without closing. A slow rank may hear of that before it starts a broadcast that is over here. */
  readonly signOff = (): void => {
    if (this.isStill) this.seat.post.sendToOthers("ncclDone", {});
  };

  onLeaving(rank: number): void {
    this.leavers.add(rank);
  }

  /** A rank that closes its world has finished its part. One that has gone without doing so may not have. */
  onGone(rank: number, failure: FerryError): void {
    if (!this.leavers.has(rank)) this.communicator.loseRank(failure);
  }

  close(): void {
    this.communicator.close();
  }

  /** An array that is not in one piece on the world's device goes by way of one that is. */
  private run(
    meeting: Meeting,
    source: ArrayView | undefined,
    target: ArrayView | undefined,
    call: (task: Operation, from: Span | undefined, to: Span | undefined, done: () => void) => void,
  ): Operation[] {
    const { engine, home } = this.seat;
    const { scheduler } = engine;
    return withScratch(engine, (scratch) => {
      const standIn = (array: ArrayView): ArrayView =>
        isAtHome(this.seat, array) ? array : scratch(home, array.dtype, array.length);
      const from = source && standIn(source);
      const to = target === source ? from : target && standIn(target);
      if (source && from) copy(from, source);
      const turn: Turn = { meeting, leads: target === undefined, launch: undefined };
      this.turns.push(turn);
      this.unfinished++;
      meeting.arrivalBinds = true;
      meeting.onFailed = () => this.advance();
      const flow = { reads: from?.spans ?? NO_SPANS, writes: to?.spans ?? NO_SPANS, effect: "replaces" } as const;
      const operation = gate(scheduler, meeting, flow, {
        onReady: ({ failure }) => {
          if (failure) meeting.fail(failure);
          else if (turn.leads) meeting.lead();
          else meeting.arrive();
        },
        onOpen: (task) => {
          const done = (): void => {
            this.unfinished--;
            scheduler.conclude(task);
          };
          turn.launch = () => call(task, from?.spans[0], to?.spans[0], done);
          this.advance();
        },
      });
      if (target && to) copy(target, to);
      return [operation];
    });
  }

  private advance(): void {
    for (let turn = this.turns.peek(); turn && (turn.launch || turn.meeting.failure); turn = this.turns.peek()) {
      this.turns.shift();
      if (turn.leads && turn.launch) turn.meeting.beckon();
      this.flush();
      if (turn.launch) turn.launch();
      else this.unfinished--;
    }
  }
}
