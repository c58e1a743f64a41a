export interface Extent {
  readonly address: number;
  readonly bytes: number;
}

export function covers(outer: Extent, inner: Extent): boolean {
  return outer.address <= inner.address && inner.address + inner.bytes <= outer.address + outer.bytes;
}

export function overlaps(a: Extent, b: Extent): boolean {
  return a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

/** Extents that do not overlap, in order of address. */
export class AddressMap<T extends Extent> {
  readonly entries: T[] = [];

  /** The position of the first entry that ends after `address`. */
  indexFrom(address: number): number {
    let low = 0;
    let high = this.entries.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      const entry = this.entries[middle];
      if (entry.address + entry.bytes <= address) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The entry that holds the byte at `address`. */
  at(address: number): T | undefined {
    const entry = this.entries[this.indexFrom(address)];
    return entry !== undefined && entry.address <= address ? entry : undefined;
  }

  add(entry: T): void {
    this.entries.splice(this.indexFrom(entry.address), 0, entry);
  }

  delete(entry: T): void {
    const index = this.indexFrom(entry.address);
    if (this.entries[index] === entry) this.entries.splice(index, 1);
  }
}
