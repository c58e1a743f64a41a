import type { Damage } from "./damage.js";

/** Something that reads and writes memory. */
export interface Accessor {
  readonly serial: number;
  /** What it must follow. A history adds to this. */
  readonly after: Accessor[];
  /** The serial of the last accessor that was told to follow it, so that none is told twice. */
  lastFollower: number;
  readonly retired: boolean;
  /** Once set, accessors of one queue finish in the order of their `sequence`. */
  readonly queue: object | undefined;
  readonly sequence: number;
}

/** The bytes from `begin` up to the next segment. */
interface Segment {
  readonly begin: number;
  writer: Accessor | undefined;
  /** Since that write. */
  readers: Accessor[] | undefined;
}

const FEW = 8;

/** Who last wrote, and who has since read, each byte range of a block. */
export class History {
  private segments: Segment[] = [{ begin: 0, writer: undefined, readers: undefined }];
  /** Counts down the segments visited, so that tidying costs a constant share of the work. */
  private visitsUntilTidy = FEW;
  damage: Damage | undefined = undefined;
  /** For `findIndependentRuns` alone: the last batch to touch the block, and how far that has got. */
  batch = 0;
  touchedUpTo = 0;
  writtenUpTo = 0;

  read(begin: number, end: number, reader: Accessor): void {
    const first = this.cutAt(begin);
    const stop = this.cutAt(end);
    for (let index = first; index < stop; index++) {
      const segment = this.segments[index];
      follow(reader, segment.writer);
      addReader(segment, reader);
    }
    this.count(stop - first);
  }

  write(begin: number, end: number, writer: Accessor): void {
    const first = this.cutAt(begin);
    const stop = this.cutAt(end);
    for (let index = first; index < stop; index++) {
      const segment = this.segments[index];
      follow(writer, segment.writer);
      if (segment.readers) for (const reader of segment.readers) follow(writer, reader);
    }
    const merged = this.segments[first];
    merged.writer = writer;
    merged.readers = undefined;
    if (stop > first + 1) this.segments.splice(first + 1, stop - first - 1);
    this.count(1);
  }

  /** Whether any work on the block has neither finished nor been given to a queue. */
  hasHeldWork(): boolean {
    const isHeld = (accessor?: Accessor): boolean => accessor?.retired === false && accessor.queue === undefined;
    return this.segments.some(({ writer, readers }) => isHeld(writer) || readers?.some(isHeld));
  }

  /** Returns the index of the segment that begins at `offset`, making one if need be. */
  private cutAt(offset: number): number {
    const { segments } = this;
    let low = 0;
    let high = segments.length - 1;
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (segments[middle].begin <= offset) low = middle;
      else high = middle - 1;
    }
    const { begin, writer, readers } = segments[low];
    if (begin === offset) return low;
    const rest = { begin: offset, writer, readers: readers?.slice() };
    if (low + 1 === segments.length) segments.push(rest);
    else segments.splice(low + 1, 0, rest);
    return low + 1;
  }

  private count(visits: number): void {
    if (this.segments.length <= FEW) return;
    this.visitsUntilTidy -= visits;
    if (this.visitsUntilTidy < 0) this.tidy();
  }

  /** Forgets finished work, and joins neighbours that then say the same. */
  private tidy(): void {
    const kept: Segment[] = [];
    for (const segment of this.segments) {
      if (segment.writer?.retired) segment.writer = undefined;
      if (segment.readers) segment.readers = readersThatMatter(segment.readers);
      if (kept.length === 0 || !saySame(kept[kept.length - 1], segment)) kept.push(segment);
    }
    this.segments = kept;
    this.visitsUntilTidy = 2 * kept.length + 4 * FEW;
  }
}

function follow(later: Accessor, earlier: Accessor | undefined): void {
  if (earlier === undefined || earlier.retired || earlier === later || earlier.lastFollower === later.serial) return;
  earlier.lastFollower = later.serial;
  later.after.push(earlier);
}

function addReader(segment: Segment, reader: Accessor): void {
  const { readers } = segment;
  if (readers === undefined) {
    segment.readers = [reader];
    return;
  }
  const count = readers.length;
  if (readers[count - 1] === reader || readers[count - 1].retired) {
    readers[count - 1] = reader;
    return;
  }
  readers.push(reader);
  // Thinning at each power of two keeps the cost per reader constant, even when none can go.
  if (count >= 2 * FEW && (count & (count - 1)) === 0) segment.readers = readersThatMatter(readers);
}

/** The unfinished readers, with only the last of each queue. */
function readersThatMatter(readers: readonly Accessor[]): Accessor[] | undefined {
  const kept: Accessor[] = [];
  const queued: Accessor[] = [];
  for (const reader of readers) {
    if (reader.retired) continue;
    if (reader.queue === undefined) {
      kept.push(reader);
      continue;
    }
    const rival = queued.findIndex((other) => other.queue === reader.queue);
    if (rival < 0) queued.push(reader);
    else if (queued[rival].sequence < reader.sequence) queued[rival] = reader;
  }
  return kept.length + queued.length === 0 ? undefined : queued.concat(kept);
}

function saySame(left: Segment, right: Segment): boolean {
  if (left.writer !== right.writer || left.readers?.length !== right.readers?.length) return false;
  return left.readers?.every((reader, index) => reader === right.readers?.[index]) ?? true;
}
