import { roundUp } from "../base/numbers.js";
import type { Span } from "../memory/block.js";
import type { Place } from "../memory/place.js";
import type { SpanCommand } from "../schedule/operation.js";
import { BRIEF_BYTES, copyCommand, copyManyCommand } from "./commands.js";

/** Each copy starts on this boundary in its slot, where kernels move it fastest. */
const PACKING = 16;

/** Kernels of two contexts on one GPU take turns, at some 140 µs a turn. Copies to and from the host do not. */
export function takeTurns(from: Place, to: Place): boolean {
  return from.gpu === to.gpu && from.contextIndex !== to.contextIndex;
}

/** The copies, or parts of them, that are in one slot. */
type Load = Record<"targets" | "sources" | "inSlot", readonly Span[]>;

/** Copies from one context to another, packed into one run of bytes that passes through pinned slots. */
export class Cargo {
  readonly from: Place;
  readonly to: Place;
  readonly bytes: number;
  /** The first copy that is not wholly sent, and where it starts among the packed bytes. */
  private next = 0;
  private nextStart = 0;

  constructor(
    readonly targets: readonly Span[],
    readonly sources: readonly Span[],
  ) {
    this.from = sources[0].place as Place;
    this.to = targets[0].place as Place;
    this.bytes = targets.reduce((packed, span) => roundUp(packed, PACKING) + span.bytes, 0);
  }

  /** The commands that take the packed bytes from `offset` on into the slot, and out of it. Slots come in order. */
  halves(slot: Span, offset: number): [out: SpanCommand, back: SpanCommand] {
    const { targets, sources, inSlot } = slot.bytes === this.bytes ? this.whole(slot) : this.part(slot, offset);
    const byKernel = this.targets.length > 1 || (this.bytes <= BRIEF_BYTES && !takeTurns(this.from, this.to));
    if (byKernel) return [copyManyCommand(inSlot, sources), copyManyCommand(targets, inSlot)];
    return [copyCommand(inSlot[0], sources[0]), copyCommand(targets[0], inSlot[0])];
  }

  private whole(slot: Span): Load {
    const { targets, sources } = this;
    const inSlot = new Array<Span>(targets.length);
    for (let index = 0, start = 0; index < targets.length; index++) {
      inSlot[index] = slot.slice(start, targets[index].bytes);
      start += roundUp(targets[index].bytes, PACKING);
    }
    return { targets, sources, inSlot };
  }

  private part(slot: Span, offset: number): Load {
    const [sources, inSlot, targets]: Span[][] = [[], [], []];
    const end = offset + slot.bytes;
    while (this.next < this.targets.length && this.nextStart < end) {
      const { bytes } = this.targets[this.next];
      const skipped = Math.max(0, offset - this.nextStart);
      const taken = Math.min(bytes, end - this.nextStart) - skipped;
      sources.push(this.sources[this.next].slice(skipped, taken));
      targets.push(this.targets[this.next].slice(skipped, taken));
      inSlot.push(slot.slice(this.nextStart + skipped - offset, taken));
      if (skipped + taken < bytes) break;
      this.nextStart += roundUp(bytes, PACKING);
      this.next++;
    }
    return { targets, sources, inSlot };
  }
}
