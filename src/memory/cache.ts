import { Fifo } from "../base/fifo.js";
import { floorToPowerOfTwo, roundUp } from "../base/numbers.js";
import type { Block } from "./block.js";

const SMALLEST = 512;

/** Eight classes to each doubling: a block is at most an eighth larger than was asked. */
export function sizeClass(bytes: number): number {
  return roundUp(bytes, Math.max(SMALLEST, floorToPowerOfTwo(bytes) / 8));
}

/** Blocks of one kind that no array uses. */
export class BlockCache {
  /** In the order in which the sizes were last used. */
  private readonly bySize = new Map<number, Fifo<Block>>();
  bytes = 0;

  constructor(readonly limit: number) {}

  /** The block that has rested longest, whose work is the likeliest to be over. */
  take(bytes: number): Block | undefined {
    const blocks = this.bySize.get(bytes);
    const block = blocks?.shift();
    if (block) this.bytes -= bytes;
    if (blocks?.length === 0) this.bySize.delete(bytes);
    return block;
  }

  keep(block: Block): void {
    const blocks = this.bySize.get(block.bytes) ?? new Fifo();
    this.bySize.delete(block.bytes);
    this.bySize.set(block.bytes, blocks);
    blocks.push(block);
    this.bytes += block.bytes;
  }

  /** Takes out blocks until `bytes` at most are left. */
  shrinkTo(bytes: number): Block[] {
    const evicted: Block[] = [];
    while (this.bytes > bytes) {
      const [stalest] = this.bySize.keys();
      evicted.push(this.take(stalest) as Block);
    }
    return evicted;
  }
}
