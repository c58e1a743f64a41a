import type { Span } from "./block.js";
import { type Accessor, History, type Range } from "./history.js";

export interface ShadowAccessor extends Accessor {
  after: ShadowAccessor[];
}

/** Works out the order among some accesses alone, and leaves the blocks' own histories untouched. */
export class Shadow {
  private readonly histories = new Map<History, History>();
  private count = 0;

  /** Returns the numbers of the earlier accesses that this one must follow. The first access is number 0. */
  access(reads: readonly Span[], writes: readonly Span[]): number[] {
    const serial = this.count++;
    const accessor: ShadowAccessor = {
      serial,
      after: [],
      lastFollower: -1,
      retired: false,
      queue: undefined,
      sequence: 0,
    };
    for (const span of reads) this.historyOf(span).read(rangeOf(span), accessor);
    for (const span of writes) this.historyOf(span).write(rangeOf(span), accessor);
    return accessor.after.splice(0).map((earlier) => earlier.serial);
  }

  private historyOf({ block }: Span): History {
    const history = this.histories.get(block.history) ?? new History();
    this.histories.set(block.history, history);
    return history;
  }
}

/** The segment that a span remembers belongs to its real history. */
function rangeOf({ offset, end }: Span): Range {
  return { offset, end, segment: undefined };
}

let batches = 0;

/** Cuts a list of copies into runs, none of whose copies touches what another one writes. Returns where each ends. */
export function findIndependentRuns(targets: readonly Span[], sources: readonly Span[]): number[] {
  if (onlyMovesForward(targets, sources)) return [targets.length];
  const ends: number[] = [];
  let shadow = new Shadow();
  for (let index = 0; index < targets.length; index++) {
    if (shadow.access([sources[index]], [targets[index]]).length === 0) continue;
    ends.push(index--);
    shadow = new Shadow();
  }
  return [...ends, targets.length];
}

/** The usual case, proved without allocating: within each block, the copies go from low addresses to high. */
function onlyMovesForward(targets: readonly Span[], sources: readonly Span[]): boolean {
  const batch = ++batches;
  for (let index = 0; index < targets.length; index++) {
    if (!advance(sources[index], batch, false) || !advance(targets[index], batch, true)) return false;
  }
  return true;
}

function advance({ history, offset, end }: Span, batch: number, writing: boolean): boolean {
  if (history.batch !== batch) {
    history.batch = batch;
    history.touchedUpTo = 0;
    history.writtenUpTo = 0;
  }
  if (offset < (writing ? history.touchedUpTo : history.writtenUpTo)) return false;
  if (end > history.touchedUpTo) history.touchedUpTo = end;
  if (writing) history.writtenUpTo = end;
  return true;
}
