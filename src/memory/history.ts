import type { Damage } from "./damage.js";

/** Something that reads and writes memory. */
export interface Accessor {
  readonly serial: number;
  /** A history tells it what it must follow. */
  follow(earlier: Accessor): void;
  /** The serial of the last accessor that was told to follow it, so that none is told twice. */
  lastFollower: number;
  readonly retired: boolean;
  /** Once set, accessors of one queue finish in the order of their `sequence`. */
  readonly queue: object | undefined;
  readonly sequence: number;
}

/** The bytes from `begin` up to the next segment. One whose range changes is ended, and a new one takes its place. */
export interface Segment {
  readonly begin: number;
  ended: boolean;
  /** The last batch to claim it, negated if that was for writing. */
  batch: number;
  writer: Accessor | undefined;
  /** Of those since that write, the latest and the rest. Mostly there is no rest, and so no array. */
  reader: Accessor | undefined;
  readers: Accessor[] | undefined;
}

/** Learns of every write to a range, in program order. */
export interface Watch {
  readonly begin: number;
  readonly end: number;
  stale: boolean;
}

/** A range, and room for a history to note which segment is just that range: most are used again and again. */
export interface Range {
  readonly offset: number;
  readonly end: number;
  segment: Segment | undefined;
}

export type Accesses = "writes" | "all";

const FEW = 8;

/** Who last wrote, and who has since read, each byte range of a block. */
export class History {
  private segments: Segment[] = [
    { begin: 0, ended: false, batch: 0, writer: undefined, reader: undefined, readers: undefined },
  ];
  /** Counts down the segments visited, so that tidying costs a constant share of the work. */
  private visitsUntilTidy = FEW;
  damage: Damage | undefined = undefined;
  watches: Watch[] | undefined = undefined;

  read(range: Range, reader: Accessor): void {
    if (range.segment?.ended === false) {
      readSegment(range.segment, reader);
      return;
    }
    const first = this.cutAt(range.offset);
    const stop = this.cutAt(range.end);
    for (let index = first; index < stop; index++) readSegment(this.segments[index], reader);
    range.segment = stop === first + 1 ? this.segments[first] : undefined;
    this.count(stop - first);
  }

  write(range: Range, writer: Accessor): void {
    if (range.segment?.ended === false) {
      writeSegment(range.segment, writer);
      return;
    }
    const first = this.cutAt(range.offset);
    const stop = this.cutAt(range.end);
    for (let index = first; index < stop; index++) writeSegment(this.segments[index], writer);
    if (stop > first + 1) {
      for (const joined of this.segments.splice(first + 1, stop - first - 1)) joined.ended = true;
      this.segments[first] = renew(this.segments[first]);
    }
    range.segment = this.segments[first];
    this.count(1);
  }

  /** Notes that a batch of copies uses the range. Returns false if it already does, and either use is a write. */
  claim(range: Range, batch: number, writing: boolean): boolean {
    if (range.segment?.ended === false) return claimSegment(range.segment, batch, writing);
    const first = this.cutAt(range.offset);
    const stop = this.cutAt(range.end);
    range.segment = stop === first + 1 ? this.segments[first] : undefined;
    this.visitsUntilTidy -= stop - first;
    for (let index = first; index < stop; index++)
      if (!claimSegment(this.segments[index], batch, writing)) return false;
    return true;
  }

  /** Whether all that write the range, or all that use it, have finished. It leaves no trace. */
  isOver(range: Range, accesses: Accesses): boolean {
    if (range.segment?.ended === false) return isSegmentOver(range.segment, accesses);
    const { segments } = this;
    for (
      let index = this.indexAt(range.offset);
      index < segments.length && segments[index].begin < range.end;
      index++
    ) {
      if (!isSegmentOver(segments[index], accesses)) return false;
    }
    return true;
  }

  /** Whether any work on the block has neither finished nor been given to a queue. */
  hasHeldWork(): boolean {
    const isHeld = (accessor?: Accessor): boolean => accessor?.retired === false && accessor.queue === undefined;
    return this.segments.some(
      ({ writer, reader, readers }) => isHeld(writer) || isHeld(reader) || readers?.some(isHeld),
    );
  }

  /** Of the segment that holds the byte at `offset`. */
  private indexAt(offset: number): number {
    const { segments } = this;
    let low = 0;
    let high = segments.length - 1;
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (segments[middle].begin <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** Returns the index of the segment that begins at `offset`, making one if need be. */
  private cutAt(offset: number): number {
    const { segments } = this;
    const low = this.indexAt(offset);
    const { begin, batch, writer, reader, readers } = segments[low];
    if (begin === offset) return low;
    const rest = { begin: offset, ended: false, batch, writer, reader, readers: readers?.slice() };
    segments[low] = renew(segments[low]);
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
      if (segment.reader?.retired) segment.reader = undefined;
      if (segment.readers) segment.readers = readersThatMatter(segment.readers);
      const last = kept.length - 1;
      if (last >= 0 && saySame(kept[last], segment)) {
        kept[last] = renew(kept[last]);
        segment.ended = true;
      } else {
        kept.push(segment);
      }
    }
    this.segments = kept;
    this.visitsUntilTidy = 2 * kept.length + 4 * FEW;
  }
}

function renew(segment: Segment): Segment {
  segment.ended = true;
  const { begin, batch, writer, reader, readers } = segment;
  return { begin, ended: false, batch, writer, reader, readers };
}

function isSegmentOver({ writer, reader, readers }: Segment, accesses: Accesses): boolean {
  if (writer?.retired === false) return false;
  return accesses === "writes" || (reader?.retired !== false && (readers?.every((each) => each.retired) ?? true));
}

function claimSegment(segment: Segment, batch: number, writing: boolean): boolean {
  if (segment.batch === -batch || (writing && segment.batch === batch)) return false;
  segment.batch = writing ? -batch : batch;
  return true;
}

function readSegment(segment: Segment, reader: Accessor): void {
  follow(reader, segment.writer);
  addReader(segment, reader);
}

function writeSegment(segment: Segment, writer: Accessor): void {
  follow(writer, segment.writer);
  follow(writer, segment.reader);
  if (segment.readers) for (const reader of segment.readers) follow(writer, reader);
  segment.writer = writer;
  segment.reader = undefined;
  segment.readers = undefined;
}

function follow(later: Accessor, earlier: Accessor | undefined): void {
  if (earlier === undefined || earlier.retired || earlier === later || earlier.lastFollower === later.serial) return;
  earlier.lastFollower = later.serial;
  later.follow(earlier);
}

function addReader(segment: Segment, reader: Accessor): void {
  const previous = segment.reader;
  segment.reader = reader;
  if (previous === undefined || previous === reader || previous.retired) return;
  const { readers } = segment;
  if (readers === undefined) {
    segment.readers = [previous];
    return;
  }
  const count = readers.push(previous);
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
  if (left.writer !== right.writer || left.reader !== right.reader) return false;
  if (left.readers?.length !== right.readers?.length) return false;
  return left.readers?.every((reader, index) => reader === right.readers?.[index]) ?? true;
}
