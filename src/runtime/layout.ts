import { roundUp, sum } from "../base/numbers.js";
import type { Block, Span } from "../memory/block.js";
import type { Place } from "../memory/place.js";
import type { Layout, Shard, Stripe } from "./storage.js";

/** Own rows start on this boundary whatever the halo, as a plain array's do. */
const ALIGNMENT = 256;

/** The bytes from `begin` up to `end` of spans that are taken as one run. */
export function cutSpans(spans: readonly Span[], begin: number, end: number): Span[] {
  const cut: Span[] = [];
  let start = 0;
  for (const span of spans) {
    const from = Math.max(begin - start, 0);
    const to = Math.min(end - start, span.bytes);
    if (from < to) cut.push(span.slice(from, to - from));
    start += span.bytes;
  }
  return cut;
}

/** Intersects two equally long runs of spans, giving pieces that each lie within one span of both. */
export function pairSpans(targets: readonly Span[], sources: readonly Span[]): [target: Span, source: Span][] {
  const pairs: [Span, Span][] = [];
  let start = 0;
  for (const target of targets) {
    let offset = 0;
    for (const source of cutSpans(sources, start, start + target.bytes)) {
      pairs.push([target.slice(offset, source.bytes), source]);
      offset += source.bytes;
    }
    start += target.bytes;
  }
  return pairs;
}

export function evenSizes(rows: number, devices: number): number[] {
  return Array.from({ length: devices }, (_, index) => Math.floor(rows / devices) + (index < rows % devices ? 1 : 0));
}

export interface Split {
  readonly places: readonly Place[];
  readonly sizes: readonly number[];
  readonly rowBytes: number;
  readonly halo: number;
  readonly periodic: boolean;
}

export interface LayoutMemory {
  block(place: Place, bytes: number): Block;
  /** Pinned memory for a stripe to wait in, where the sender cannot reach the receiver. */
  mailbox(from: Place, to: Place, bytes: number): Span | undefined;
}

/** Gives each device one block: the halo before its rows, its rows, and the halo after. */
export function layOut(split: Split, label: string, memory: LayoutMemory): Layout {
  const { places, sizes, rowBytes, halo, periodic } = split;
  const totalRows = sum(sizes);
  let nextRow = 0;
  const shards = places.map((place, index): Shard => {
    const [firstRow, rows] = [nextRow, sizes[index]];
    nextRow += rows;
    const bytes = rows * rowBytes;
    if (bytes === 0) return { place, firstRow, rows, own: undefined, padded: undefined, outgoing: [] };
    const before = (periodic ? halo : Math.min(halo, firstRow)) * rowBytes;
    const after = (periodic ? halo : Math.min(halo, totalRows - nextRow)) * rowBytes;
    const offset = roundUp(before, ALIGNMENT);
    const block = memory.block(place, offset + bytes + after);
    const owner = { label, origin: block.address + offset - firstRow * rowBytes };
    const padded = block.span(offset - before, before + bytes + after, owner);
    return { place, firstRow, rows, own: block.span(offset, bytes, owner), padded, outgoing: [] };
  });
  const fromMailboxes: Stripe[] = [];
  for (const receiver of shards) {
    for (const { sender, source, target, start } of haloOf(receiver, shards, rowBytes, totalRows * rowBytes)) {
      const mailbox = memory.mailbox(sender.place, receiver.place, source.bytes);
      sender.outgoing.push(watchedStripe(source, mailbox ?? target, start));
      if (mailbox) fromMailboxes.push(watchedStripe(mailbox, target, start));
    }
  }
  return {
    shards,
    stripes: [...shards.flatMap((shard) => shard.outgoing), ...fromMailboxes],
    rowBytes,
    halo,
    periodic,
  };
}

function watchedStripe(source: Span, target: Span, start: number): Stripe {
  const stripe = { source, target, start, begin: source.offset, end: source.end, stale: true };
  source.history.watches ??= [];
  source.history.watches.push(stripe);
  return stripe;
}

interface HaloPiece extends Pick<Stripe, "source" | "target" | "start"> {
  readonly sender: Shard;
}

/** Finds the owner of each byte of a shard's halo, which may reach past several neighbours and round the ends. */
function haloOf(shard: Shard, shards: readonly Shard[], rowBytes: number, totalBytes: number): HaloPiece[] {
  const { own, padded } = shard;
  if (!own || !padded) return [];
  const pieces: HaloPiece[] = [];
  for (let offset = padded.offset; offset < padded.end; ) {
    if (offset === own.offset) {
      offset = own.end;
      continue;
    }
    const unwrapped = shard.firstRow * rowBytes + offset - own.offset;
    const start = ((unwrapped % totalBytes) + totalBytes) % totalBytes;
    const sender = shards.findLast((other) => other.own && other.firstRow * rowBytes <= start) as Shard;
    const rows = sender.own as Span;
    const skipped = start - sender.firstRow * rowBytes;
    const bytes = Math.min(rows.bytes - skipped, (offset < own.offset ? own.offset : padded.end) - offset);
    const source = rows.slice(skipped, bytes);
    const target = padded.slice(offset - padded.offset, bytes);
    pieces.push({ sender, source, target, start });
    offset += bytes;
  }
  return pieces;
}
