interface Link<T> {
  readonly item: T;
  before: Link<T> | undefined;
  after: Link<T> | undefined;
}

/** A queue for each tag, from which any item can also be removed in constant time. Tags that are unused cost nothing. */
export class TagQueues<T> {
  private readonly ends = new Map<number, { first: Link<T> | undefined; last: Link<T> | undefined }>();
  private readonly links = new Map<T, Link<T>>();

  add(tag: number, item: T): void {
    const ends = this.ends.get(tag);
    const link = { item, before: ends?.last, after: undefined };
    this.links.set(item, link);
    if (ends?.last) {
      ends.last.after = link;
      ends.last = link;
    } else this.ends.set(tag, { first: link, last: link });
  }

  take(tag: number): T | undefined {
    const item = this.ends.get(tag)?.first?.item;
    if (item) this.delete(tag, item);
    return item;
  }

  delete(tag: number, item: T): void {
    const [link, ends] = [this.links.get(item), this.ends.get(tag)];
    if (!link || !ends) return;
    this.links.delete(item);
    if (link.before) link.before.after = link.after;
    else ends.first = link.after;
    if (link.after) link.after.before = link.before;
    else ends.last = link.before;
    if (!ends.first) this.ends.delete(tag);
  }
}
