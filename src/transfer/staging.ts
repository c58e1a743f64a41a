import { hasCode } from "../base/errors.js";
import { clamp, floorToPowerOfTwo, roundUp } from "../base/numbers.js";
import { KiB, MiB } from "../base/text.js";
import type { Allocator } from "../memory/allocator.js";
import type { Block, Span } from "../memory/block.js";

const LARGEST_SLAB = 4 * MiB;
export const SMALLEST_SLAB = 64 * KiB;
/** Pockets are cut from pages, which may take this share of the limit. */
const PAGE_BYTES = MiB;
const PAGES_SHARE = 16;
const RESERVE_BYTES = 128 * KiB;
/** Pinning blocks the thread. After this much of it, the event loop gets twice a slice before there is more. */
const PINNING_MS = 1;
const REST_MS = 4;

/** All the pinned memory that transfers pass through, pinned as needed up to a limit: slabs for rings, and pages. */
export class Staging {
  bytes = 0;
  private readonly slabs: Block[] = [];
  private readonly idle: Block[] = [];
  private slabBytes: number;
  private pageBytes = 0;
  private pageLimit: number;
  private shared = 0;
  private sharers = 0;
  /** Pinned before any slab and given up on demand, so that busy rings never take the last of a scarce supply. */
  private reserve: Block | undefined = undefined;
  private pinnedMs = 0;
  private restUntil = 0;

  constructor(
    private readonly allocator: Allocator,
    private limit: number,
  ) {
    this.slabBytes = clamp(floorToPowerOfTwo(limit / 4), SMALLEST_SLAB, LARGEST_SLAB);
    this.pageLimit = limit / PAGES_SHARE;
  }

  /** A slab for one ring alone. "later" means that there may be one soon, and "never" that the limit is reached. */
  lend(urgent: boolean): Block | "later" | "never" {
    if (this.idle.length > 0) return this.idle.pop() as Block;
    if (this.slabs.length > 0 && this.limit - this.bytes < this.slabBytes) return "never";
    if (!urgent && performance.now() < this.restUntil) return "later";
    return this.pin() ?? this.lend(urgent);
  }

  takeBack(slab: Block): void {
    this.idle.push(slab);
  }

  /** For a ring that got none. Two rings can share a slab, since its history orders their chunks. */
  share(): Block {
    this.sharers++;
    return this.slabs[this.shared++ % this.slabs.length];
  }

  stopSharing(): void {
    this.sharers--;
  }

  /** Returns nothing where none can be had just now. Rings, which can always wait their turn, come first. */
  pinPage(): Block | undefined {
    const room = Math.min(this.pageLimit - this.pageBytes, this.limit - this.bytes);
    if (room < PAGE_BYTES || performance.now() < this.restUntil) return undefined;
    try {
      const page = this.reserveThenPin(PAGE_BYTES);
      this.pageBytes += page.bytes;
      return page;
    } catch (error) {
      if (!hasCode(error, "OUT_OF_PINNED_MEMORY")) throw error;
      this.pageLimit = 0;
      return undefined;
    }
  }

  unpinPage(page: Block): void {
    this.pageBytes -= page.bytes;
    this.unpin(page);
  }

  trim(): void {
    this.dropReserve();
    if (this.sharers > 0) return;
    for (const slab of this.idle.splice(0)) {
      this.slabs.splice(this.slabs.indexOf(slab), 1);
      this.unpin(slab);
    }
    // No ring can use a page, so pages must never be all that is left.
    if (this.pageBytes === 0 || this.slabs.length > 0) return;
    try {
      this.reserve = this.allocator.reservePinned(SMALLEST_SLAB, false, true);
    } catch (error) {
      if (!hasCode(error, "OUT_OF_PINNED_MEMORY")) throw error;
    }
  }

  private dropReserve(): void {
    if (this.reserve) this.allocator.release(this.reserve);
    this.reserve = undefined;
  }

  /** Where the system refuses, lowers the limit or the slab size and returns nothing. */
  private pin(): Block | undefined {
    try {
      const slab = this.reserveThenPin(this.slabBytes);
      this.slabs.push(slab);
      return slab;
    } catch (error) {
      if (!hasCode(error, "OUT_OF_PINNED_MEMORY")) throw error;
      if (this.slabs.length > 0) this.limit = this.bytes;
      else if (this.slabBytes > SMALLEST_SLAB) this.slabBytes /= 2;
      else if (this.reserve) this.dropReserve();
      else throw error;
      return undefined;
    }
  }

  private reserveThenPin(bytes: number): Block {
    const began = performance.now();
    if (this.bytes === 0 && bytes > RESERVE_BYTES)
      this.reserve ??= this.allocator.reservePinned(RESERVE_BYTES, false, true);
    const block = this.allocator.reservePinned(bytes, false, true);
    this.bytes += block.bytes;
    this.pace(began);
    return block;
  }

  private unpin(block: Block): void {
    this.bytes -= block.bytes;
    this.allocator.release(block);
  }

  private pace(began: number): void {
    const now = performance.now();
    this.pinnedMs += now - began;
    if (this.pinnedMs < PINNING_MS) return;
    this.restUntil = now + REST_MS;
    this.pinnedMs = 0;
  }
}

export const SLOT_ALIGNMENT = 256;

/** Cuts slots from its slabs, round and round. A slot is a span, so whoever takes it next waits for its last user. */
export class Ring {
  bytes = 0;
  private slabs: Block[] = [];
  private sharing = false;
  private current = -1;
  private offset = 0;

  constructor(private readonly staging: Staging) {}

  /** The most that one slot can hold. */
  get slotLimit(): number {
    return this.slabs[0].bytes;
  }

  /** Adds a slab, and moves on to it. An empty ring always gets one. */
  grow(): "grown" | "later" | "never" {
    const isEmpty = this.slabs.length === 0;
    const slab = this.sharing ? "never" : this.staging.lend(isEmpty);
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
    this.offset += roundUp(bytes, SLOT_ALIGNMENT);
    return slot;
  }

  release(): void {
    if (this.sharing) this.staging.stopSharing();
    else for (const slab of this.slabs) this.staging.takeBack(slab);
    this.slabs = [];
    this.sharing = false;
    this.bytes = 0;
    this.current = -1;
  }
}
