import { MiB } from "../base/text.js";
import type { Span } from "../memory/block.js";
import type { Place } from "../memory/place.js";
import { takeTurns } from "./cargo.js";
import { copyManyCommand, sizedOperation } from "./commands.js";
import type { Carrier } from "./route.js";
import { laneFor } from "./routes/direct.js";
import { staged } from "./routes/staged.js";

/** A larger copy takes so long that a call of its own costs nothing, and leaves the multiprocessors free. */
const LARGEST_IN_TABLE = 4 * MiB;
/** About as many plain copies as fit in the time that two contexts take to swap. */
const COPIES_PER_TURN = 32;

interface Group {
  targets: Span[];
  sources: Span[];
  /** Set when the group is staged to that device. */
  readonly stagedTo: Place | undefined;
  bytes: number;
}

let batches = 0;

/** The same as sending each pair in turn: the list is cut wherever a copy touches what an earlier one writes. */
export function sendAll(carrier: Carrier, targets: readonly Span[], sources: readonly Span[]): void {
  for (let begin = 0, end = 0; begin < targets.length; begin = end) {
    const batch = ++batches;
    while (end < targets.length && claim(targets[end], sources[end], batch)) end++;
    // A copy that overlaps itself goes alone.
    if (end === begin) end++;
    sendIndependent(carrier, targets, sources, begin, end);
  }
}

function claim(target: Span, source: Span, batch: number): boolean {
  return source.history.claim(source, batch, false) && target.history.claim(target, batch, true);
}

/**
 * Queues copies between device and pinned memory, none of which touches what another writes. The small ones become one
 * launch for each context that sends, or two for each pair with no path between them.
 */
function sendIndependent(
  carrier: Carrier,
  targets: readonly Span[],
  sources: readonly Span[],
  begin: number,
  end: number,
): void {
  const groups = new Map<number, Group>();
  // Neighbours in the list mostly go the same way, and are taken a stretch at a time.
  for (let first = begin, next = begin; first < end; first = next) {
    const to = targets[first].place;
    const from = sources[first].place;
    const foreign = targets[first].foreign || sources[first].foreign;
    let bytes = 0;
    while (next < end && targets[next].place === to && sources[next].place === from) {
      if ((targets[next].foreign || sources[next].foreign) !== foreign) break;
      if (!suitsTable(targets[next], sources[next])) break;
      bytes += targets[next++].bytes;
    }
    if (next === first) {
      bytes = targets[first].bytes;
      carrier.send(targets[first], sources[next++]);
    } else {
      const group = groupFor(carrier, groups, foreign, from, to);
      group.targets = extend(group.targets, targets, first, next);
      group.sources = extend(group.sources, sources, first, next);
      group.bytes += bytes;
    }
    carrier.count(to, from, bytes, foreign);
  }
  for (const group of groups.values()) sendGroup(carrier, group);
}

function suitsTable(target: Span, source: Span): boolean {
  return target.bytes <= LARGEST_IN_TABLE && (target.place ?? source.place) !== undefined && !target.overlaps(source);
}

function extend(list: Span[], spans: readonly Span[], begin: number, end: number): Span[] {
  if (list.length === 0) return spans.slice(begin, end);
  for (let index = begin; index < end; index++) list.push(spans[index]);
  return list;
}

function groupFor(
  { links, places }: Carrier,
  groups: Map<number, Group>,
  foreign: boolean,
  from?: Place,
  to?: Place,
): Group {
  const stagedTo = from && to && links.between(from, to, foreign).kind === "staged" ? to : undefined;
  const key = ((from ?? to) as Place).contextIndex + places.all.length * (stagedTo ? stagedTo.contextIndex + 1 : 0);
  const group = groups.get(key) ?? { targets: [], sources: [], stagedTo, bytes: 0 };
  groups.set(key, group);
  return group;
}

function sendGroup(carrier: Carrier, { targets, sources, stagedTo, bytes }: Group): void {
  const kernelsAreSlow = stagedTo && takeTurns(sources[0].place as Place, stagedTo);
  if (targets.length <= (kernelsAreSlow ? COPIES_PER_TURN : 1)) {
    for (let index = 0; index < targets.length; index++) carrier.send(targets[index], sources[index]);
  } else if (stagedTo) {
    staged(carrier, targets, sources);
  } else {
    const lane = laneFor(carrier, targets[0], sources[0]);
    carrier.scheduler.add(sizedOperation(copyManyCommand(targets, sources), "copies", lane, bytes));
  }
}
