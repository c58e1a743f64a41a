import { MiB } from "../base/text.js";
import type { Span } from "../memory/block.js";
import type { Place } from "../memory/place.js";
import { copyManyCommand, sizedOperation } from "./commands.js";
import type { Carrier } from "./route.js";
import { laneFor } from "./routes/direct.js";
import { queueStaged, takeTurns } from "./routes/staged.js";

/** A larger copy takes so long that a call of its own costs nothing, and leaves the multiprocessors free. */
const LARGEST_IN_TABLE = 4 * MiB;
/** About as many plain copies as fit in the time that two contexts take to swap. */
const COPIES_PER_TURN = 32;

interface Group {
  readonly targets: Span[];
  readonly sources: Span[];
  /** Set when the group is staged to that device. */
  readonly stagedTo: Place | undefined;
  bytes: number;
}

/**
 * Queues copies between device and pinned memory, none of which touches what another writes. The small ones become one
 * launch for each device that sends, or two for each pair of devices with no path between them.
 */
export function sendIndependent(carrier: Carrier, targets: readonly Span[], sources: readonly Span[]): void {
  const groups = new Map<number, Group>();
  let group: Group | undefined;
  let [lastFrom, lastTo]: (Place | undefined)[] = [];
  for (let index = 0; index < targets.length; index++) {
    const target = targets[index];
    const source = sources[index];
    const to = target.block.place;
    const from = source.block.place;
    if (target.bytes > LARGEST_IN_TABLE || (!to && !from) || target.overlaps(source)) {
      carrier.send(target, source);
      continue;
    }
    if (!group || from !== lastFrom || to !== lastTo) group = groupFor(carrier, groups, from, to);
    lastFrom = from;
    lastTo = to;
    group.targets.push(target);
    group.sources.push(source);
    group.bytes += target.bytes;
  }
  for (const each of groups.values()) sendGroup(carrier, each);
}

function groupFor({ links, places }: Carrier, groups: Map<number, Group>, from?: Place, to?: Place): Group {
  const stagedTo = from && to && links.between(from, to).kind === "staged" ? to : undefined;
  const key = ((from ?? to) as Place).index + places.all.length * (stagedTo ? stagedTo.index + 1 : 0);
  const group = groups.get(key) ?? { targets: [], sources: [], stagedTo, bytes: 0 };
  groups.set(key, group);
  return group;
}

function sendGroup(carrier: Carrier, { targets, sources, stagedTo, bytes }: Group): void {
  const kernelsAreSlow = stagedTo && takeTurns(sources[0].block.place as Place, stagedTo);
  if (targets.length <= (kernelsAreSlow ? COPIES_PER_TURN : 1)) {
    for (let index = 0; index < targets.length; index++) carrier.send(targets[index], sources[index]);
  } else if (stagedTo) {
    queueStaged(carrier, targets, sources);
  } else {
    const lane = laneFor(carrier, targets[0], sources[0]);
    carrier.scheduler.add(sizedOperation(copyManyCommand(targets, sources), "copies", lane, bytes));
  }
}
