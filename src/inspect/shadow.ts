import { AddressMap, type Extent } from "../base/address-map.js";
import type { Footprint, Region } from "../driver/command.js";

const FIRST_SWEEP = 1024;

export interface Access<Operation> {
  readonly operation: Operation;
  readonly region: Region;
  readonly writing: boolean;
}

/** Two accesses to the same bytes, at least one of them a write, with nothing to order them. */
export interface Conflict<Operation> {
  readonly earlier: Access<Operation>;
  readonly later: Access<Operation>;
}

/** A range whose bytes all have the same history: the last write, if any, and the reads since. */
interface Segment<Operation> extends Extent {
  bytes: number;
  accesses: readonly Access<Operation>[];
}

/** Whether `earlier` is certain to finish before the operation in question starts. */
export type IsBefore<Operation> = (earlier: Operation) => boolean;

/** Who last wrote and read each byte. What `isFinished` is forgotten, so its size follows the work in flight. */
export class Shadow<Operation> {
  private segments = new AddressMap<Segment<Operation>>();
  private sweepAt = FIRST_SWEEP;

  constructor(private readonly isFinished: IsBefore<Operation> = () => false) {}

  findConflict(
    operation: Operation,
    footprint: Footprint,
    isBefore: IsBefore<Operation>,
  ): Conflict<Operation> | undefined {
    for (const writing of [false, true]) {
      for (const region of writing ? footprint.writes : footprint.reads) {
        const earlier = this.findUnordered(region, writing, isBefore);
        if (earlier !== undefined) return { earlier, later: { operation, region, writing } };
      }
    }
    return undefined;
  }

  findUnordered(extent: Extent, writing: boolean, isBefore: IsBefore<Operation>): Access<Operation> | undefined {
    const { entries } = this.segments;
    const end = extent.address + extent.bytes;
    for (let index = this.segments.indexFrom(extent.address); entries[index]?.address < end; index++) {
      for (const access of entries[index].accesses) {
        if ((writing || access.writing) && !isBefore(access.operation)) return access;
      }
    }
    return undefined;
  }

  /** Notes an operation that has no conflict. */
  add(operation: Operation, footprint: Footprint, isBefore: IsBefore<Operation>): void {
    for (const region of footprint.reads) this.addRead({ operation, region, writing: false }, isBefore);
    for (const region of footprint.writes) {
      const [first, end] = this.isolate(region);
      const accesses = [{ operation, region, writing: true }];
      this.segments.entries.splice(first, end - first, { address: region.address, bytes: region.bytes, accesses });
    }
    if (this.segments.entries.length >= this.sweepAt) this.sweep();
  }

  private addRead(read: Access<Operation>, isBefore: IsBefore<Operation>): void {
    const { entries } = this.segments;
    // Whatever has to follow this read thereby follows the reads before it, so those can go.
    const stays = ({ operation, writing }: Access<Operation>) =>
      writing || (operation !== read.operation && !isBefore(operation));
    const end = read.region.address + read.region.bytes;
    let [index] = this.isolate(read.region);
    for (let at = read.region.address; at < end; at += entries[index++].bytes) {
      const next = Math.min(entries[index]?.address ?? end, end);
      if (next > at) entries.splice(index, 0, { address: at, bytes: next - at, accesses: [read] });
      else entries[index].accesses = [...entries[index].accesses.filter(stays), read];
    }
  }

  /** Cuts segments at both ends of `extent`, and returns the positions of those inside. */
  private isolate({ address, bytes }: Extent): [first: number, end: number] {
    return [this.cutAt(address), this.cutAt(address + bytes)];
  }

  private cutAt(address: number): number {
    const index = this.segments.indexFrom(address);
    const segment = this.segments.entries[index];
    if (segment === undefined || segment.address >= address) return index;
    const rest = { address, bytes: segment.address + segment.bytes - address, accesses: segment.accesses };
    segment.bytes -= rest.bytes;
    this.segments.entries.splice(index + 1, 0, rest);
    return index + 1;
  }

  private sweep(): void {
    const { entries } = this.segments;
    this.segments = new AddressMap();
    for (const segment of entries) {
      if (!segment.accesses.every((access) => this.isFinished(access.operation))) this.segments.entries.push(segment);
    }
    this.sweepAt = Math.max(FIRST_SWEEP, 2 * this.segments.entries.length);
  }
}
