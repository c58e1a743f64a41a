import { Fifo } from "../../base/fifo.js";
import { KiB, MiB } from "../../base/text.js";
import type { Block } from "../../memory/block.js";
import type { Send } from "../parcel.js";

// A ring has bulk slots, then early slots, and last a stamp for each of those.
export const [BULK_SLOTS, BULK_BYTES] = [4, MiB];
/** Slots of their own for bytes that leave before they are asked for, which may then lie there for any time. */
export const [EARLY_SLOTS, EARLY_BYTES] = [15, 64 * KiB];
const EARLY_FROM = BULK_SLOTS * BULK_BYTES;
const STAMPS_FROM = EARLY_FROM + EARLY_SLOTS * EARLY_BYTES;
const CACHE_LINE = 64;
export const RING_BYTES = STAMPS_FROM + EARLY_BYTES;
const MOST_STAMP = 2 ** 30;

/** Where in the ring the stamp of an early slot is. */
export function stampOffset(slot: number): number {
  return STAMPS_FROM + ((slot - EARLY_FROM) / EARLY_BYTES) * CACHE_LINE;
}

/** The sender's side of its ring towards one rank. A slot is named by its offset. */
export class Outlet {
  readonly slotBytes: number;
  readonly bulk: number[];
  readonly early: number[];
  readonly queue = new Fifo<Send>();
  /** How far the first in the queue has got. */
  offset = 0;
  private readonly stamps = new Int32Array(EARLY_SLOTS);

  /** A ring of less than `RING_BYTES` has no early slots. */
  constructor(
    readonly ring: Block,
    bytes: number,
  ) {
    const earlySlots = bytes === RING_BYTES ? EARLY_SLOTS : 0;
    this.slotBytes = Math.min(BULK_BYTES, bytes / BULK_SLOTS);
    this.bulk = Array.from({ length: BULK_SLOTS }, (_, index) => index * this.slotBytes);
    this.early = Array.from({ length: earlySlots }, (_, index) => EARLY_FROM + index * EARLY_BYTES);
  }

  /** Neither 0 nor the one that this early slot bears now. */
  nextStamp(slot: number): number {
    const index = (slot - EARLY_FROM) / EARLY_BYTES;
    this.stamps[index] = (this.stamps[index] % MOST_STAMP) + 1;
    return this.stamps[index];
  }

  free(slot: number): void {
    (slot < EARLY_FROM ? this.bulk : this.early).push(slot);
  }
}
