import { availableParallelism } from "node:os";
import { FerryError } from "../base/errors.js";
import { isCount } from "../base/numbers.js";
import { show } from "../base/text.js";
import type { Block } from "../memory/block.js";
import { invalid } from "../runtime/arguments.js";
import type { Engine } from "../runtime/engine.js";
import { type Collectives, MessageCollectives } from "./collectives.js";
import { Post } from "./control/post.js";
import { watchForDeadlock } from "./deadlock.js";
import { Exchange } from "./exchange.js";
import { Loans, RECALL_MS } from "./loans.js";
import { Meetings } from "./meetings.js";
import type { Roll } from "./muster.js";
import { NcclCollectives } from "./nccl/collectives.js";
import type { Seat } from "./seat.js";
import { Survey } from "./survey.js";
import { ChunkTransport } from "./transports/chunks.js";
import { DirectTransport } from "./transports/direct.js";
import { localTransport } from "./transports/local.js";
import { mpiCrossing } from "./transports/mpi.js";
import { NcclTransport } from "./transports/nccl.js";
import { sharedMemoryCrossing } from "./transports/shared-memory.js";

/** The parts of one rank's world, from joining to leaving. */
export class Member {
  readonly seat: Seat;
  readonly localRank: number;
  readonly survey: Survey;
  readonly exchange: Exchange;
  readonly meetings: Meetings;
  readonly loans: Loans;
  /** Each gives up the arrays of one open window. */
  readonly windows = new Set<() => void>();
  collectives: Collectives;
  private readonly chunks: ChunkTransport;
  private nccl: NcclCollectives | undefined = undefined;
  /** This rank's own window memory, which others may be using at any time. */
  private windowBlocks: Block[] = [];
  private leaving: Promise<void> | undefined = undefined;

  constructor(
    engine: Engine,
    private readonly roll: Roll,
  ) {
    const { rank, hosts, channels, mpi } = roll;
    const neighbours = [...hosts.keys()].filter((other) => hosts[other] === hosts[rank]);
    const post = new Post(engine.scheduler, rank, hosts.length, channels, neighbours.length > availableParallelism());
    this.localRank = neighbours.indexOf(rank);
    const home = engine.places.all[this.localRank % engine.places.all.length];
    const seat = { engine, post, rank, size: hosts.length, home };
    const survey = new Survey(seat, hosts);
    const exchange = new Exchange(seat);
    [this.seat, this.survey, this.exchange] = [seat, survey, exchange];
    this.loans = new Loans(seat);
    this.meetings = new Meetings(seat, (number, failure) => exchange.cancel(({ tag }) => tag === -number, failure));
    this.collectives = new MessageCollectives(exchange);

    const near = sharedMemoryCrossing(seat, survey);
    const far = mpi ? mpiCrossing(seat, mpi, survey) : near;
    this.chunks = new ChunkTransport(exchange, (other) => (survey.isLocal(other) ? near : far));
    // The first that suits a send carries it, and the last suits any.
    exchange.transports = [
      localTransport(exchange),
      new DirectTransport(exchange, this.loans, survey),
      new NcclTransport(exchange, survey, this.flush),
      this.chunks,
    ];

    watchForDeadlock(post, () => [...this.meetings.pending.values(), ...exchange.parcels]);
    post.on("leaving", ({ lastMeeting }, from) => {
      const failure = new FerryError("RANK_LOST", `Rank ${from} has closed its world, so it cannot take part.`);
      this.meetings.onLeaving(from, lastMeeting, failure);
      exchange.onLeaving(from, lastMeeting, failure);
      this.nccl?.onLeaving(from);
    });
    engine.allocator.exportsLargeBlocks ||= neighbours.length > 1;
    engine.beforeClose.add(this.leave);
  }

  get isLeaving(): boolean {
    return this.leaving !== undefined;
  }

  async arrive(): Promise<void> {
    await this.survey.take(this.meetings, this.loans);
    if (this.survey.whyNotNccl) return;
    this.nccl = await NcclCollectives.start(this.seat, this.meetings, this.collectives, this.flush);
    this.collectives = this.nccl;
  }

  /** The gate of a world's calls. */
  call<Result>(name: string, queue: () => Promise<Result>): Promise<Result> {
    return this.seat.engine.waiting(name, () => {
      this.checkOpen(name);
      return queue();
    });
  }

  checkOpen(call: string): void {
    if (this.leaving) throw new FerryError("CLOSED", `${call} was called after the world was closed. Join again.`);
  }

  checkRank(rank: unknown, role: string): number {
    if (isCount(rank) && rank < this.seat.size) return rank + 0;
    throw invalid(`${role} must be a rank from 0 to ${this.seat.size - 1}, not ${show(rank)}.`);
  }

  /** Leaving waits until the others have let go of the block. */
  holdOpen(block: Block): void {
    this.windowBlocks = [...this.windowBlocks.filter((other) => this.loans.isOut(other)), block];
  }

  readonly leave = (): Promise<void> => {
    this.leaving ??= this.windDown();
    return this.leaving;
  };

  private readonly flush = (): void => this.roll.mpi?.flush();

  private async windDown(): Promise<void> {
    const { exchange, meetings, loans } = this;
    const { engine, post } = this.seat;
    post.collect();
    // Newest first, since ending one can start the one behind it. Each has an error of its own, to be heard of.
    for (const parcel of [...exchange.parcels].reverse()) {
      if (parcel.isMatched || parcel.tag < 0) continue;
      const message = `The world was closed before the ${parcel.doing} was matched. Await it before closing.`;
      parcel.cancel(new FerryError("CLOSED", message));
    }
    post.sendToOthers("leaving", { lastMeeting: meetings.last });
    for (const release of [...this.windows]) release();
    await post.until(
      () => !exchange.isWaiting && !meetings.isWaiting && this.chunks.isStill && this.nccl?.isStill !== false,
    );

    loans.settle();
    await post.until(() => !loans.isBorrowing || engine.scheduler.pending === 0);
    loans.disown();
    await post.until(() => !this.windowBlocks.some((block) => loans.isOut(block)));
    await post.until(() => loans.isSettled && post.isFlushed, RECALL_MS);
    post.close();
    loans.forget();
    engine.beforeClose.delete(this.leave);
    for (const transport of exchange.transports) transport.close?.();
    this.nccl?.close();
  }
}
