import { hasCode } from "../../base/errors.js";
import { Fifo } from "../../base/fifo.js";
import { clamp, floorToPowerOfTwo } from "../../base/numbers.js";
import { KiB, MiB } from "../../base/text.js";
import type { Block, Span } from "../../memory/block.js";
import type { Messages } from "../control/messages.js";
import type { Exchange } from "../exchange.js";
import type { Send } from "../parcel.js";
import type { RankRoute } from "../types.js";
import type { Inlet } from "./inlet.js";
import type { Transport } from "./transport.js";

const [BULK_SLOTS, BULK_BYTES, LEAST_CHUNK] = [4, MiB, 256 * KiB];
/** Slots of their own for bytes that leave before they are asked for, which may then lie there for any time. */
const [EARLY_SLOTS, EARLY_BYTES] = [16, 64 * KiB];
const EARLY_FROM = BULK_SLOTS * BULK_BYTES;
export const RING_BYTES = EARLY_FROM + EARLY_SLOTS * EARLY_BYTES;
/** What a sender makes do with where pinned memory is short. These have no early slots. */
const RING_SIZES = [RING_BYTES, MiB, 64 * KiB];

/** How the bytes in a sender's ring of pinned slots come to be in the receiver's. */
export interface Crossing {
  readonly takesEarlyBytes: boolean;
  routeTo(rank: number): RankRoute | undefined;
  /** Each is asked for once a rank, unless it throws. */
  ringTo(rank: number, bytes: number): Block;
  ringFrom(rank: number): Inlet;
  depart(slot: Span, to: number): void;
  /** Must follow every `depart`, in order, whether or not the bytes are still wanted. */
  arrive(host: number, bytes: number, from: number, arrived: () => void): void;
}

/** The sender's side towards one rank. */
class Outlet {
  readonly slotBytes: number;
  readonly bulk: number[];
  readonly early: number[];
  readonly queue = new Fifo<Send>();
  /** How far the first in the queue has got. */
  offset = 0;

  constructor(
    readonly ring: Block,
    bytes: number,
  ) {
    const earlySlots = bytes === RING_BYTES ? EARLY_SLOTS : 0;
    this.slotBytes = Math.min(BULK_BYTES, bytes / BULK_SLOTS);
    this.bulk = Array.from({ length: BULK_SLOTS }, (_, index) => index * this.slotBytes);
    this.early = Array.from({ length: earlySlots }, (_, index) => EARLY_FROM + index * EARLY_BYTES);
  }
}

/** Any array to any rank, through pinned slots, with the copies on both sides in flight at once. */
export class ChunkTransport implements Transport {
  readonly isDirect = false;
  private readonly outbound: Outlet[] = [];
  private readonly inbound: Inlet[] = [];
  private steps = 0;

  constructor(
    private readonly exchange: Exchange,
    /** By rank. */
    private readonly crossingTo: (rank: number) => Crossing,
  ) {
    exchange.seat.post.on("chunk", (chunk, from) => this.onChunk(chunk, from));
    exchange.seat.post.on("taken", ({ slot }, from) => this.free(this.outbound[from], slot));
  }

  /** Whether no slot is being filled or emptied. */
  get isStill(): boolean {
    return this.steps === 0;
  }

  routeTo(rank: number): RankRoute | undefined {
    return this.crossingTo(rank).routeTo(rank);
  }

  suits(): boolean {
    return true;
  }

  leavesEarly({ array, peer }: Send): boolean {
    return array.byteLength <= EARLY_BYTES && this.crossingTo(peer).takesEarlyBytes;
  }

  carryEarly(send: Send): boolean {
    const outlet = this.outletTo(send.peer);
    const slot = outlet.early.pop();
    if (slot !== undefined) this.ship(outlet, send, slot, 0, send.array.byteLength);
    return slot !== undefined;
  }

  carry(send: Send): void {
    const outlet = this.outletTo(send.peer);
    outlet.queue.push(send);
    this.advance(outlet);
  }

  close(): void {
    const { allocator } = this.exchange.seat.engine;
    for (const outlet of this.outbound) if (outlet) allocator.release(outlet.ring);
    for (const inlet of this.inbound) inlet?.close();
  }

  private outletTo(rank: number): Outlet {
    this.outbound[rank] ??= this.newOutlet(rank, RING_SIZES);
    return this.outbound[rank];
  }

  private newOutlet(rank: number, [bytes, ...smaller]: readonly number[]): Outlet {
    try {
      return new Outlet(this.crossingTo(rank).ringTo(rank, bytes), bytes);
    } catch (error) {
      if (smaller.length === 0 || !hasCode(error, "OUT_OF_PINNED_MEMORY")) throw error;
      return this.newOutlet(rank, smaller);
    }
  }

  private advance(outlet: Outlet): void {
    for (let send = outlet.queue.peek(); send && outlet.bulk.length > 0; send = outlet.queue.peek()) {
      const { offset } = outlet;
      const total = send.array.byteLength;
      const bytes = Math.min(
        total - offset,
        outlet.slotBytes,
        clamp(floorToPowerOfTwo(total / BULK_SLOTS), LEAST_CHUNK, BULK_BYTES),
      );
      outlet.offset += bytes;
      if (send.hasEnded || outlet.offset === total) {
        outlet.queue.shift();
        outlet.offset = 0;
      }
      if (!send.hasEnded) this.ship(outlet, send, outlet.bulk.pop() as number, offset, bytes);
    }
  }

  private ship(outlet: Outlet, send: Send, slot: number, offset: number, bytes: number): void {
    const span = outlet.ring.span(slot, bytes);
    this.steps++;
    send.load(offset, span, (goesOn) => {
      this.steps--;
      if (!goesOn) return this.free(outlet, slot);
      send.attempt(() => {
        this.crossingTo(send.peer).depart(span, send.peer);
        this.exchange.seat.post.send(send.peer, "chunk", { id: send.id, slot, offset, bytes });
      });
    });
  }

  private free(outlet: Outlet, slot: number): void {
    (slot < EARLY_FROM ? outlet.bulk : outlet.early).push(slot);
    this.advance(outlet);
  }

  private onChunk({ id, slot, offset, bytes }: Messages["chunk"], from: number): void {
    checkChunk(slot, bytes, RING_BYTES);
    const { exchange } = this;
    const crossing = this.crossingTo(from);
    const release = (): void => exchange.seat.post.send(from, "taken", { slot });
    try {
      this.inbound[from] ??= crossing.ringFrom(from);
    } catch (error) {
      exchange.whenAccepted(from, id, (receive) => receive?.failWith(error));
      release();
      return;
    }
    const inlet = this.inbound[from];
    checkChunk(slot, bytes, inlet.bytes);
    this.steps++;
    crossing.arrive(inlet.host + slot, bytes, from, () => {
      this.steps--;
      exchange.whenAccepted(from, id, (receive) => {
        if (!receive) return release();
        this.steps++;
        inlet.land(receive, offset, slot, bytes, () => {
          this.steps--;
          release();
        });
      });
    });
  }
}

function checkChunk(slot: number, bytes: number, ringBytes: number): void {
  if (!(slot >= 0 && bytes > 0 && slot + bytes <= ringBytes)) throw new Error("its chunk lies outside the ring");
}
