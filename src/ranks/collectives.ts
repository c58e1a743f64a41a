import { KiB, MiB } from "../base/text.js";
import { NO_SPANS } from "../memory/block.js";
import type { ArrayView } from "../runtime/array.js";
import { copy } from "../runtime/copy.js";
import { combine, withScratch } from "../runtime/reduce.js";
import type { ReduceOp } from "../runtime/types.js";
import type { Operation } from "../schedule/operation.js";
import type { Exchange } from "./exchange.js";
import { gate } from "./gate.js";
import type { Meeting } from "./meetings.js";
import { isAtHome } from "./seat.js";

/** Up to this, one round of messages with whole arrays beats two rounds with pieces. */
const MOST_BYTES_WHOLE = 64 * KiB;
/** Keeps a kernel's indices within 32 bits. */
const MOST_ROUND_BYTES = 256 * MiB;

/** A way to carry out collectives. Each call queues all its work, and returns the operations that make its outcome. */
export interface Collectives {
  broadcast(meeting: Meeting, array: ArrayView, root: number): Operation[];
  allReduce(meeting: Meeting, array: ArrayView, op: ReduceOp): Operation[];
  allGather(meeting: Meeting, part: ArrayView, whole: ArrayView): Operation[];
}

/** The messages of one collective, under a tag that no other call has. */
class Round {
  readonly operations: Operation[] = [];
  readonly others: number[];

  constructor(
    private readonly exchange: Exchange,
    private readonly meeting: Meeting,
  ) {
    const { rank, size } = exchange.seat;
    // Each rank starts with the next, so that they do not all turn to one rank first.
    this.others = Array.from({ length: size - 1 }, (_, step) => (rank + step + 1) % size);
  }

  send(array: ArrayView, to: number): void {
    const { exchange, meeting } = this;
    if (!meeting.failure) this.operations.push(exchange.send(array, to, -meeting.number, meeting.signal));
  }

  receive(array: ArrayView, from: number): void {
    const { exchange, meeting } = this;
    if (!meeting.failure) this.operations.push(exchange.receive(array, from, -meeting.number, meeting.signal));
  }
}

/** Collectives out of sends and receives, and so over whatever transport joins each two ranks. */
export class MessageCollectives implements Collectives {
  constructor(private readonly exchange: Exchange) {}

  /** Down a binomial tree. */
  broadcast(meeting: Meeting, array: ArrayView, root: number): Operation[] {
    const { rank, size } = this.exchange.seat;
    const position = (rank - root + size) % size;
    return this.run(meeting, rank === root ? undefined : array, (round) => {
      for (let reached = 1; reached < size; reached *= 2) {
        if (position < reached && position + reached < size) round.send(array, (rank + reached) % size);
        if (position >= reached && position < 2 * reached) round.receive(array, (rank - reached + size) % size);
      }
    });
  }

  allGather(meeting: Meeting, part: ArrayView, whole: ArrayView): Operation[] {
    const { rank } = this.exchange.seat;
    const pieceOf = (owner: number): ArrayView => whole.subarray(owner * part.length, (owner + 1) * part.length);
    return this.run(meeting, whole, (round) => {
      copy(pieceOf(rank), part);
      for (const other of round.others) round.send(pieceOf(rank), other);
      for (const other of round.others) round.receive(pieceOf(other), other);
    });
  }

  /** Terms are combined in the order of the ranks, so every rank gets the same bits on every route. */
  allReduce(meeting: Meeting, array: ArrayView, op: ReduceOp): Operation[] {
    const { size } = this.exchange.seat;
    const most = MOST_ROUND_BYTES / array.dtype.BYTES_PER_ELEMENT;
    return this.run(meeting, array, (round) => {
      if (size === 1) return;
      for (let begin = 0; begin < array.length; begin += most) {
        const stretch = array.subarray(begin, begin + most);
        if (size === 2 || stretch.byteLength <= MOST_BYTES_WHOLE) this.reducePieces(round, op, () => stretch);
        else this.reduceInTwoRounds(round, stretch, op);
      }
    });
  }

  private reduceInTwoRounds(round: Round, array: ArrayView, op: ReduceOp): void {
    const { rank, size } = this.exchange.seat;
    const length = Math.ceil(array.length / size);
    const pieceOf = (owner: number): ArrayView => array.subarray(owner * length, (owner + 1) * length);
    this.reducePieces(round, op, pieceOf);
    for (const other of round.others) round.send(pieceOf(rank), other);
    for (const other of round.others) round.receive(pieceOf(other), other);
  }

  /** Each rank is sent its piece by all the others, and combines them into its own. */
  private reducePieces(round: Round, op: ReduceOp, pieceOf: (owner: number) => ArrayView): void {
    const { seat } = this.exchange;
    const { engine, home, rank, size } = seat;
    const own = pieceOf(rank);
    const { dtype, length } = own;
    withScratch(engine, (scratch) => {
      const terms = scratch(home, dtype, (size - 1) * length);
      for (const other of round.others) {
        const index = other < rank ? other : other - 1;
        round.send(pieceOf(other), other);
        round.receive(terms.subarray(index * length, (index + 1) * length), other);
      }
      const target = isAtHome(seat, own) ? own : scratch(home, dtype, length);
      copy(target, own);
      combine(target, terms, op, rank);
      copy(own, target);
    });
  }

  /** The last operation holds the result until all ranks are known to have made the same call. */
  private run(meeting: Meeting, result: ArrayView | undefined, queue: (round: Round) => void): Operation[] {
    const round = new Round(this.exchange, meeting);
    queue(round);
    meeting.arrive();
    const spans = result?.spans ?? NO_SPANS;
    const { scheduler } = this.exchange.seat.engine;
    // What the messages did to the result is asked only then, since a difference in the calls would be its real cause.
    const onOpen = (operation: Operation): void => {
      // The result may also hold another rank's copy of this rank's own failure, and the original is the one to report.
      const first = round.operations.find(({ failure }) => failure)?.failure;
      operation.failure ??= first ?? scheduler.spread.causeIn(spans, operation.serial);
      scheduler.conclude(operation);
    };
    const last = gate(scheduler, meeting, { reads: NO_SPANS, writes: spans, effect: "changes" }, { onOpen });
    return [last, ...round.operations];
  }
}
