import { clamp } from "../../base/numbers.js";
import type { ArrayWindow, Mirror } from "../../kernel/program.js";
import type { Span } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import type { Links } from "../../transfer/links.js";
import type { Reach, Slice } from "../slice.js";
import type { Layout, Shard, Stripe } from "../storage.js";

const NO_MIRRORS: readonly Mirror[] = [];
const MOST_MIRRORS = 2;

/** All of `length` elements, in one span. */
export function plainReach(span: Span | undefined, length: number): Reach {
  const window: ArrayWindow = {
    origin: span?.address ?? 0,
    length,
    readBegin: 0,
    readEnd: length,
    ownBegin: 0,
    ownEnd: length,
    period: 0,
    mirrors: NO_MIRRORS,
  };
  return { window, own: span, readable: span, shard: undefined, mirrored: null };
}

export function wholeReach(array: Slice): Reach {
  array.reaches[0] ??= plainReach(array.spans[0], array.length);
  return array.reaches[0];
}

/** What one device holds of a sharded array: its rows, and for reading also its halo. */
export function shardReach(array: Slice, place: Place): Reach {
  array.reaches[place.index] ??= findShardReach(array, array.storage.layout as Layout, place);
  return array.reaches[place.index] as Reach;
}

function findShardReach(array: Slice, layout: Layout, place: Place): Reach {
  const shard = layout.shards.find((each) => each.place === place);
  if (!shard?.own || !shard.padded) {
    const none = plainReach(undefined, 0);
    return { ...none, window: { ...none.window, length: array.length } };
  }
  const { own, padded } = shard;
  const size = array.dtype.BYTES_PER_ELEMENT;
  const wraps = layout.periodic && array.isWhole;
  // Where the array's element 0 would be in the shard's block.
  const zero = own.offset - shard.firstRow * layout.rowBytes + array.byteOffset;
  const within = (index: number): number => (wraps ? index : clamp(index, 0, array.length));
  const rangeOf = (span: Span): [begin: number, end: number, elements: Span | undefined] => {
    const [begin, end] = [
      within(Math.ceil((span.offset - zero) / size) + 0),
      within(Math.floor((span.end - zero) / size)),
    ];
    return [begin, end, begin < end ? span.slice(zero + begin * size - span.offset, (end - begin) * size) : undefined];
  };
  const [ownBegin, ownEnd, owned] = rangeOf(own);
  const [readBegin, readEnd, readable] = rangeOf(padded);
  const origin = own.block.address + zero;
  const window = {
    origin,
    length: array.length,
    readBegin,
    readEnd,
    ownBegin,
    ownEnd,
    period: wraps ? array.length : 0,
    mirrors: NO_MIRRORS,
  };
  return { window, own: owned, readable, shard, mirrored: undefined };
}

/**
 * The window through which a kernel also stores its edge rows into its neighbours' halos, if it can. They must be
 * fresh beforehand, since the kernel may leave some elements unwritten.
 */
export function mirroredWindow(array: Slice, reach: Reach, links: Links): ArrayWindow | undefined {
  if (reach.mirrored === undefined) reach.mirrored = findMirrors(array, reach, links);
  if (!reach.mirrored) return undefined;
  for (const stripe of (reach.shard as Shard).outgoing) if (stripe.stale) return undefined;
  return reach.mirrored;
}

function findMirrors(array: Slice, { window, shard }: Reach, links: Links): ArrayWindow | null {
  const { outgoing, place } = shard as Shard;
  const size = array.dtype.BYTES_PER_ELEMENT;
  if (!array.isWhole || outgoing.length === 0 || outgoing.length > MOST_MIRRORS) return null;
  if ((array.storage.layout as Layout).rowBytes % size !== 0) return null;
  const isOutOfReach = ({ target }: Stripe): boolean =>
    target.place !== undefined && links.between(place, target.place).kind === "staged";
  if (outgoing.some(isOutOfReach)) return null;
  const mirrors = outgoing.map(({ target, start }) => ({
    origin: target.address - start,
    begin: start / size,
    end: (start + target.bytes) / size,
  }));
  return { ...window, mirrors };
}

/** The same reach and window, but able to write only the elements from `begin` up to `end`. */
export function narrowed(reach: Reach, window: ArrayWindow, begin: number, end: number): Reach {
  const own = reach.own as Span;
  const size = own.bytes / (window.ownEnd - window.ownBegin);
  const mirrors = window.mirrors.filter((mirror) => mirror.begin < end && begin < mirror.end);
  return {
    ...reach,
    own: own.slice((begin - window.ownBegin) * size, (end - begin) * size),
    window: { ...window, ownBegin: begin, ownEnd: end, mirrors },
  };
}
