/** A queue with constant-time `shift`, which a plain array does not promise. */
export class Fifo<T> {
  private items: (T | undefined)[] = new Array(8).fill(undefined);
  private head = 0;
  length = 0;

  /** `index` is below `length`. */
  at(index: number): T {
    return this.items[(this.head + index) & (this.items.length - 1)] as T;
  }

  peek(): T | undefined {
    return this.items[this.head];
  }

  push(item: T): void {
    if (this.length === this.items.length) this.grow();
    this.items[(this.head + this.length++) & (this.items.length - 1)] = item;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.items[this.head];
    this.items[this.head] = undefined;
    this.head = (this.head + 1) & (this.items.length - 1);
    this.length--;
    return item;
  }

  private grow(): void {
    const { length } = this;
    this.items = Array.from({ length: 2 * length }, (_, index) => (index < length ? this.at(index) : undefined));
    this.head = 0;
  }
}
