import { AddressMap, covers, type Extent, overlaps } from "../base/address-map.js";

/** Older frees are forgotten, and left to the driver to notice. */
const FREES_KEPT = 4096;

interface Live extends Extent {
  bytes: number;
  /** The driver does not say how large an import is, so it grows to the furthest byte that is used. */
  readonly imported: boolean;
}

/** Which memory is allocated, and which was. */
export class Lifetimes {
  private readonly live = new AddressMap<Live>();
  private readonly adopted = new Set<Extent>();
  private readonly freed = new AddressMap<Extent>();
  private readonly freedByAge = new Set<Extent>();

  allocated(address: number, bytes: number): void {
    this.revive({ address, bytes });
    this.live.add({ address, bytes, imported: false });
  }

  imported(address: number): void {
    const limit = this.live.entries[this.live.indexFrom(address)]?.address ?? Number.MAX_SAFE_INTEGER;
    this.revive({ address, bytes: limit - address });
    this.live.add({ address, bytes: 1, imported: true });
  }

  adopt(extent: Extent): void {
    this.revive(extent);
    this.adopted.add(extent);
  }

  /** Ends an adoption, and tells whether that was the only claim on its memory. */
  disown(extent: Extent): boolean {
    if (!this.adopted.delete(extent) || this.live.at(extent.address) !== undefined) return false;
    return ![...this.adopted].some((other) => overlaps(other, extent));
  }

  allocationAt(address: number): Extent | undefined {
    return this.live.at(address);
  }

  free(extent: Extent): void {
    this.live.delete(extent as Live);
    this.revive(extent);
    this.freed.add(extent);
    this.freedByAge.add(extent);
    const [oldest] = this.freedByAge;
    if (this.freedByAge.size > FREES_KEPT) this.forget(oldest);
  }

  /** Notes a use, and tells whether it is legal. */
  use(extent: Extent): boolean {
    if (this.firstFreedIn(extent) !== undefined) return false;
    const end = extent.address + extent.bytes;
    const below = this.live.entries[this.live.indexFrom(end - 1) - 1];
    if (below?.imported && this.live.at(end - 1) === undefined && !this.isAdopted(extent)) {
      below.bytes = end - below.address;
    }
    return true;
  }

  private isAdopted(extent: Extent): boolean {
    return [...this.adopted].some((other) => covers(other, extent));
  }

  private firstFreedIn(extent: Extent): Extent | undefined {
    const candidate = this.freed.entries[this.freed.indexFrom(extent.address)];
    return candidate !== undefined && overlaps(candidate, extent) ? candidate : undefined;
  }

  private revive(extent: Extent): void {
    for (let old = this.firstFreedIn(extent); old !== undefined; old = this.firstFreedIn(extent)) this.forget(old);
  }

  private forget(extent: Extent): void {
    this.freed.delete(extent);
    this.freedByAge.delete(extent);
  }
}
