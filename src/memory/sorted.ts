/** Inserting into a sorted array takes time in proportion to its length, so a long one is kept in pages. */
const PAGE = 256;

interface Placed {
  readonly begin: number;
}

/** Items in order of `begin`. The first begins at 0, and is never removed. */
export class Sorted<T extends Placed> {
  private readonly pages: T[][];
  /** The first item of each page. */
  private readonly heads: T[];
  size = 1;

  constructor(readonly first: T) {
    this.pages = [[first]];
    this.heads = [first];
  }

  /** The last that begins at or before `offset`. */
  at(offset: number): T {
    const page = this.pages[indexAt(this.heads, offset)];
    return page[indexAt(page, offset)];
  }

  add(item: T): void {
    const number = indexAt(this.heads, item.begin);
    const page = this.pages[number];
    const index = indexAt(page, item.begin) + 1;
    if (index === page.length) page.push(item);
    else page.splice(index, 0, item);
    this.size++;
    if (page.length < 2 * PAGE) return;
    this.heads.splice(number + 1, 0, page[PAGE]);
    this.pages.splice(number + 1, 0, page.splice(PAGE));
  }

  delete(item: T): void {
    const number = indexAt(this.heads, item.begin);
    const page = this.pages[number];
    page.splice(indexAt(page, item.begin), 1);
    this.size--;
    if (page.length > 0) {
      this.heads[number] = page[0];
      return;
    }
    this.heads.splice(number, 1);
    this.pages.splice(number, 1);
  }
}

function indexAt(items: readonly Placed[], offset: number): number {
  let low = 0;
  let high = items.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (items[middle].begin <= offset) low = middle;
    else high = middle - 1;
  }
  return low;
}
