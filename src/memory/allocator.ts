import { totalmem } from "node:os";
import { FerryError, hasCode } from "../base/errors.js";
import { roundUp } from "../base/numbers.js";
import { formatBytes, GiB, MiB } from "../base/text.js";
import type { Context } from "../driver/command.js";
import type { Driver } from "../driver/driver.js";
import { Block } from "./block.js";
import { BlockCache, sizeClass } from "./cache.js";
import type { Place, Places } from "./place.js";

/** What an allocator needs to know of pending work. */
export interface PendingWork {
  /** Calls `run` once everything queued on the block so far has finished. */
  afterUse(block: Block, run: () => void): void;
  /** Whether work on the block may wait for another rank, for any length of time. */
  mayStall(block: Block): boolean;
  /** Drives work forward, here and now, until `done` or until only other ranks could help. */
  drive(done: () => boolean): void;
}

/** The driver packs smaller allocations into shared pages, which an exported handle would expose. */
export const EXPORT_PAGE = 2 * MiB;
const HOST_CACHE_LIMIT = Math.min(4 * GiB, totalmem() / 16);

/** Hands out blocks, caches those that come back, and frees them all at the end. */
export class Allocator {
  /** Set once there are other ranks, which copy straight from large blocks. */
  exportsLargeBlocks = false;
  /** Gives back pinned memory that is only kept in case. */
  trimStaging: () => void = () => {};
  private readonly deviceCaches: BlockCache[];
  private readonly pinnedCache = new BlockCache(HOST_CACHE_LIMIT);
  private readonly writeCombinedCache = new BlockCache(HOST_CACHE_LIMIT);
  /** Every block that is not yet freed, and the cache that it returns to. */
  private readonly blocks = new Map<Block, BlockCache | undefined>();
  private readonly exportables = new WeakSet<Block>();
  private bytesAwaitingFree = 0;

  constructor(
    private readonly driver: Driver,
    private readonly places: Places,
    private readonly work: PendingWork,
    private readonly disposeOfForgotten: () => void,
  ) {
    const limitOn = (place: Place): number => (driver.backend === "cpu" ? HOST_CACHE_LIMIT : place.gpu.totalBytes / 4);
    this.deviceCaches = places.all.map((place) => new BlockCache(limitOn(place)));
  }

  get cachedBytes(): number {
    return this.caches.reduce((total, cache) => total + cache.bytes, 0);
  }

  device(place: Place, bytes: number): Block {
    const exportable = this.exportsLargeBlocks && bytes >= EXPORT_PAGE;
    return this.obtain(this.deviceCaches[place.index], bytes, (size) => this.newDeviceBlock(place, size, exportable));
  }

  /** A block of its own that other processes can open. It is never cached. */
  exportable(place: Place, bytes: number): Block {
    const block = this.insist(() => this.newDeviceBlock(place, roundUp(bytes, EXPORT_PAGE), true));
    this.exportables.add(block);
    return this.adopt(block);
  }

  isExportable(block: Block): boolean {
    return this.exportables.has(block);
  }

  pinned(bytes: number, writeCombined: boolean): Block {
    const cache = writeCombined ? this.writeCombinedCache : this.pinnedCache;
    return this.obtain(cache, bytes, (size) => this.newPinnedBlock(size, writeCombined));
  }

  /** Pinned memory for the runtime's own use. It never waits, so it may be called while work is being driven. */
  reservePinned(bytes: number, writeCombined: boolean, isForStaging: boolean = false): Block {
    try {
      return this.adopt(this.newPinnedBlock(bytes, writeCombined));
    } catch (error) {
      if (!hasCode(error, "OUT_OF_PINNED_MEMORY")) throw error;
    }
    // A block with no work left on it is freed on the spot.
    this.empty([this.pinnedCache, this.writeCombinedCache]);
    if (!isForStaging) this.trimStaging();
    return this.adopt(this.newPinnedBlock(bytes, writeCombined));
  }

  /** Of device memory, or of pinned memory where there is no `place`. No earlier work can hold it up. */
  fresh(place: Place | undefined, bytes: number): Block {
    const size = sizeClass(bytes);
    const block = this.insist(() =>
      place ? this.newDeviceBlock(place, size, false) : this.newPinnedBlock(size, false),
    );
    this.blocks.set(block, place ? this.deviceCaches[place.index] : this.pinnedCache);
    return block;
  }

  /** Takes charge of a block made elsewhere: its `free` runs after `release`, or at the end. */
  adopt(block: Block): Block {
    this.blocks.set(block, undefined);
    return block;
  }

  /** The block that holds a device address, if it is one of ours. */
  blockAt(address: number): Block | undefined {
    for (const block of this.blocks.keys())
      if (block.address <= address && address < block.address + block.bytes) return block;
    return undefined;
  }

  /** Gives a block up, in program order: work already queued on it goes ahead. */
  release(block: Block): void {
    if (!this.blocks.has(block)) return;
    block.history.watches = undefined;
    const cache = this.blocks.get(block);
    if (!cache || block.bytes > cache.limit) this.freeAfterUse(block);
    else if (this.mustRestFirst(block)) this.work.afterUse(block, () => this.cache(block, cache));
    else this.cache(block, cache);
  }

  /** Frees the cached blocks, each once its work is done. */
  trim(): void {
    this.empty(this.caches);
  }

  /** Frees every block at once. Returns the contexts that must outlive the runtime, for an aliased block's sake. */
  close(): Set<Context> {
    const needed = new Set<Context>();
    for (const cache of this.caches) cache.shrinkTo(0);
    for (const block of this.blocks.keys()) {
      if (!block.aliased) block.free?.();
      else if (block.context) needed.add(block.context);
    }
    this.blocks.clear();
    return needed;
  }

  private get caches(): BlockCache[] {
    return [...this.deviceCaches, this.pinnedCache, this.writeCombinedCache];
  }

  /** Its next user must not wait for another rank, nor share it with a view that a queued callback will keep. */
  private mustRestFirst(block: Block): boolean {
    return this.work.mayStall(block) || block.lends > 0;
  }

  private cache(block: Block, cache: BlockCache): void {
    if (block.aliased) return;
    cache.keep(block);
    if (cache.bytes > cache.limit) for (const evicted of cache.shrinkTo(cache.limit)) this.freeAfterUse(evicted);
  }

  private empty(caches: readonly BlockCache[]): void {
    for (const cache of caches) for (const block of cache.shrinkTo(0)) this.freeAfterUse(block);
  }

  private freeAfterUse(block: Block): void {
    this.bytesAwaitingFree += block.bytes;
    this.work.afterUse(block, () => this.freeWhenUnclaimed(block));
  }

  private freeWhenUnclaimed(block: Block): void {
    const claim = block.claims?.pop();
    if (claim) {
      claim(() => this.freeWhenUnclaimed(block));
      return;
    }
    this.bytesAwaitingFree -= block.bytes;
    if (!block.aliased && this.blocks.delete(block)) block.free?.();
  }

  private obtain(cache: BlockCache, bytes: number, make: (bytes: number) => Block): Block {
    const size = sizeClass(bytes);
    const cached = cache.take(size);
    if (cached) return cached;
    // A loop that never awaits must not pile up memory whose free is still queued.
    this.work.drive(() => this.bytesAwaitingFree <= cache.limit);
    const block = this.insist((isRetry) => make(isRetry ? bytes : size));
    this.blocks.set(block, cache);
    return block;
  }

  /** When memory runs out, frees all that can be freed and tries once more. */
  private insist(make: (isRetry: boolean) => Block): Block {
    try {
      return make(false);
    } catch (error) {
      if (!hasCode(error, "OUT_OF_DEVICE_MEMORY") && !hasCode(error, "OUT_OF_PINNED_MEMORY")) throw error;
    }
    this.disposeOfForgotten();
    this.work.drive(() => false);
    this.trimStaging();
    this.trim();
    this.work.drive(() => this.bytesAwaitingFree === 0);
    return make(true);
  }

  private newDeviceBlock(place: Place, bytes: number, exportable: boolean): Block {
    const { driver } = this;
    const { context } = place;
    try {
      const address = driver.allocate(context, bytes, exportable);
      return new Block({ kind: "device", bytes, address, place, context, free: () => driver.free(context, address) });
    } catch (cause) {
      if (!hasCode(cause, "OUT_OF_DEVICE_MEMORY")) throw cause;
      const free = driver.freeBytes(context);
      const message =
        `Out of memory on ${place}: asked for ${formatBytes(bytes)} (${bytes} bytes), with ${formatBytes(free)} ` +
        `(${free} bytes) free. Dispose of arrays that are no longer needed, shard this one, or work in pieces.`;
      throw new FerryError("OUT_OF_DEVICE_MEMORY", message, { cause });
    }
  }

  private newPinnedBlock(bytes: number, writeCombined: boolean): Block {
    const { driver } = this;
    const { context } = this.places.handy;
    try {
      const mapping = driver.allocatePinned(context, bytes, writeCombined);
      const free = (): void => driver.freePinned(context, mapping);
      return new Block({ kind: "pinned", bytes, ...mapping, context, writeCombined, free });
    } catch (cause) {
      if (!hasCode(cause, "OUT_OF_PINNED_MEMORY")) throw cause;
      const message =
        `Out of pinned host memory: asked for ${formatBytes(bytes)}. WSL and containers often allow little. ` +
        "Dispose of other pinned arrays, raise the limit (ulimit -l), or use write and read on ordinary arrays.";
      throw new FerryError("OUT_OF_PINNED_MEMORY", message, { cause });
    }
  }
}
