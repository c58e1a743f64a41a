import { hasCode } from "../base/errors.js";
import { clamp, floorToPowerOfTwo } from "../base/numbers.js";
import { KiB, MiB } from "../base/text.js";
import type { Allocator } from "../memory/allocator.js";
import type { Block, Span } from "../memory/block.js";

const LARGEST_SLAB = 4 * MiB;
export const SMALLEST_SLAB = 64 * KiB;
/** Pinning blocks the thread. After this much of it, the event loop gets twice a slice before there is more. */
const PINNING_MS = 1;
const REST_MS = 4;

/** All the pinned memory that transfers pass through: slabs, pinned as needed up to a limit and lent to rings. */
export class Staging {
  bytes = 0;
  private readonly slabs: Block[] = [];
  private readonly idle: Block[] = [];
  private slabBytes: number;
  private shared = 0;
  private pinnedMs = 0;
  private restUntil = 0;

  constructor(
    private readonly allocator: Allocator,
    private limit: number,
  ) {
    this.slabBytes = clamp(floorToPowerOfTwo(limit / 4), SMALLEST_SLAB, LARGEST_SLAB);
  }

  /** A slab for one ring alone. "later" means that there may be one soon, and "never" that the limit is reached. */
  lend(writeCombined: boolean, urgent: boolean): Block | "later" | "never" {
    const index = this.idle.findLastIndex((slab) => slab.writeCombined === writeCombined);
    if (index >= 0) return this.idle.splice(index, 1)[0];
    // The CPU reads write-combined memory too slowly to make do with it, so half of the limit is kept from it.
    const room = writeCombined ? this.limit / 2 - this.writeCombinedBytes : Infinity;
    if (Math.min(room, this.limit - this.bytes) < this.slabBytes) {
      return writeCombined ? this.lend(false, urgent) : "never";
    }
    if (!urgent && performance.now() < this.restUntil) return "later";
    return this.pin(writeCombined) ?? this.lend(writeCombined, urgent);
  }

  takeBack(slab: Block): void {
    this.idle.push(slab);
  }

  /** For a ring that got none. Two rings can share a slab, since its history orders their chunks. */
  share(): Block {
    const plain = this.slabs.filter((slab) => !slab.writeCombined);
    const choices = plain.length > 0 ? plain : this.slabs;
    return choices[this.shared++ % choices.length];
  }

  private get writeCombinedBytes(): number {
    return this.slabs.reduce((total, slab) => total + (slab.writeCombined ? slab.bytes : 0), 0);
  }

  /** Where the system refuses, lowers the limit or the slab size and returns nothing. */
  private pin(writeCombined: boolean): Block | undefined {
    const began = performance.now();
    try {
      const slab = this.allocator.reservePinned(this.slabBytes, writeCombined);
      this.slabs.push(slab);
      this.bytes += slab.bytes;
      this.pace(began);
      return slab;
    } catch (error) {
      if (!hasCode(error, "OUT_OF_PINNED_MEMORY")) throw error;
      if (this.bytes > 0) this.limit = this.bytes;
      else if (this.slabBytes > SMALLEST_SLAB) this.slabBytes /= 2;
      else throw error;
      return undefined;
    }
  }

  private pace(began: number): void {
    const now = performance.now();
    this.pinnedMs += now - began;
    if (this.pinnedMs < PINNING_MS) return;
    this.restUntil = now + REST_MS;
    this.pinnedMs = 0;
  }
}

const SLOT_ALIGNMENT = 256;

/** Cuts slots from its slabs, round and round. A slot is a span, so whoever takes it next waits for its last user. */
export class Ring {
  bytes = 0;
  private slabs: Block[] = [];
  private sharing = false;
  private current = -1;
  private offset = 0;

  constructor(
    private readonly staging: Staging,
    private readonly writeCombined: boolean,
  ) {}

  /** The most that one slot can hold. */
  get slotLimit(): number {
    return this.slabs[0].bytes;
  }

  /** Adds a slab, and moves on to it. An empty ring always gets one. */
  grow(): "grown" | "later" | "never" {
    const isEmpty = this.slabs.length === 0;
    const slab = this.sharing ? "never" : this.staging.lend(this.writeCombined, isEmpty);
    if (typeof slab === "string" && !isEmpty) return slab;
    this.sharing = typeof slab === "string";
    this.slabs.splice(++this.current, 0, typeof slab === "string" ? this.staging.share() : slab);
    this.bytes += this.slabs[this.current].bytes;
    this.offset = 0;
    return "grown";
  }

  take(bytes: number): Span {
    if (this.offset + bytes > this.slabs[this.current].bytes) {
      this.current = (this.current + 1) % this.slabs.length;
      this.offset = 0;
    }
    const slot = this.slabs[this.current].span(this.offset, bytes);
    this.offset += Math.ceil(bytes / SLOT_ALIGNMENT) * SLOT_ALIGNMENT;
    return slot;
  }

  release(): void {
    if (!this.sharing) for (const slab of this.slabs) this.staging.takeBack(slab);
    this.slabs = [];
    this.sharing = false;
    this.bytes = 0;
    this.current = -1;
  }
}
