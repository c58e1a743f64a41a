import { hasCode } from "../../base/errors.js";
import { clamp, floorToPowerOfTwo } from "../../base/numbers.js";
import { KiB, MiB } from "../../base/text.js";
import type { Stream } from "../../driver/driver.js";
import type { Block, Span } from "../../memory/block.js";
import type { Messages } from "../control/messages.js";
import type { Exchange } from "../exchange.js";
import type { Send } from "../parcel.js";
import type { RankRoute } from "../types.js";
import type { Inlet } from "./inlet.js";
import { Lookout } from "./lookout.js";
import { BULK_BYTES, BULK_SLOTS, EARLY_BYTES, Outlet, RING_BYTES, stampOffset } from "./outlet.js";
import type { Transport } from "./transport.js";

const LEAST_CHUNK = 256 * KiB;
/** What a sender makes do with where pinned memory is short. */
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

/** Any array to any rank, through pinned slots, with the copies on both sides in flight at once. */
export class ChunkTransport implements Transport {
  readonly isDirect = false;
  private readonly outbound: Outlet[] = [];
  private readonly inbound: Inlet[] = [];
  private readonly lookout: Lookout;
  private steps = 0;

  constructor(
    private readonly exchange: Exchange,
    /** By rank. */
    private readonly crossingTo: (rank: number) => Crossing,
  ) {
    const { post } = exchange.seat;
    this.lookout = new Lookout(post, (chunk, from) => this.onChunk(chunk, from));
    post.on("chunk", (chunk, from) => (chunk.stamp ? this.lookout.expect(chunk, from) : this.onChunk(chunk, from)));
    post.on("taken", ({ slot }, from) => this.free(this.outbound[from], slot));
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
    if (slot !== undefined) this.ship(outlet, send, slot, 0, send.array.byteLength, true);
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

  private newInlet(rank: number): Inlet {
    const inlet = this.crossingTo(rank).ringFrom(rank);
    this.lookout.watch(rank, inlet);
    return inlet;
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
      if (!send.hasEnded) this.ship(outlet, send, outlet.bulk.pop() as number, offset, bytes, false);
    }
  }

  private ship(outlet: Outlet, send: Send, slot: number, offset: number, bytes: number, mayStamp: boolean): void {
    const { engine, post } = this.exchange.seat;
    const { id, peer } = send;
    const span = outlet.ring.span(slot, bytes);
    let stamp = 0;
    const announce = (): void => {
      this.crossingTo(peer).depart(span, peer);
      send.offer();
      post.send(peer, "chunk", { id, slot, offset, bytes, stamp });
    };
    const onLoaded = (goesOn: boolean): void => {
      this.steps--;
      // A slot that has been announced is the receiver's to free, whatever has become of the send.
      if (stamp !== 0) post.send(peer, "loaded", { id });
      else if (goesOn) send.attempt(announce);
      else this.free(outlet, slot);
    };
    const putStamp = (stream: Stream): void => {
      stamp = outlet.nextStamp(slot);
      engine.driver.stamp(stream, outlet.ring.address + stampOffset(slot), stamp);
      announce();
    };
    this.steps++;
    send.load(offset, span, onLoaded, mayStamp ? putStamp : undefined);
  }

  private free(outlet: Outlet, slot: number): void {
    outlet.free(slot);
    this.advance(outlet);
  }

  private onChunk({ id, slot, offset, bytes }: Messages["chunk"], from: number): void {
    checkChunk(slot, bytes, RING_BYTES);
    const { exchange } = this;
    const crossing = this.crossingTo(from);
    const release = (): void => exchange.seat.post.send(from, "taken", { slot });
    try {
      this.inbound[from] ??= this.newInlet(from);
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
