import { Fifo } from "../base/fifo.js";
import { roundUp } from "../base/numbers.js";
import type { Block, Span } from "../memory/block.js";
import { allRetired, type Operation } from "../schedule/operation.js";
import { SLOT_ALIGNMENT, type Staging } from "./staging.js";

interface Page {
  readonly block: Block;
  /** The operations that are the last to use each pocket. */
  readonly users: Operation[];
  taken: number;
}

/**
 * Pinned scratch memory for brief transfers. Unlike a ring's slot, a pocket is free when it is taken, so it needs no
 * place in any history and makes nobody wait.
 */
export class Pockets {
  private current: Page | undefined = undefined;
  /** Oldest first. */
  private readonly full = new Fifo<Page>();

  constructor(private readonly staging: Staging) {}

  /** At most `BRIEF_BYTES`. Call `keepFor` before taking another. Returns nothing while all are in use. */
  take(bytes: number): Span | undefined {
    let page = this.current;
    if (page) rewind(page);
    if (!page || page.taken + bytes > page.block.bytes) page = this.turnPage();
    if (!page) return undefined;
    const pocket = page.block.span(page.taken, bytes);
    page.taken += roundUp(bytes, SLOT_ALIGNMENT);
    return pocket;
  }

  /** The pocket just taken is free again once the operation has retired. */
  keepFor(operation: Operation): Operation {
    this.current?.users.push(operation);
    return operation;
  }

  /** Gives up the pages that are not in use. */
  trim(): void {
    if (this.current) this.full.push(this.current);
    this.current = undefined;
    for (let left = this.full.length; left > 0; left--) {
      const page = this.full.shift() as Page;
      if (allRetired(page.users)) this.staging.unpinPage(page.block);
      else this.full.push(page);
    }
  }

  private turnPage(): Page | undefined {
    const oldest = this.full.shift();
    if (oldest && !rewind(oldest)) this.full.push(oldest);
    const block = oldest?.taken === 0 ? undefined : this.staging.pinPage();
    const next = block ? { block, users: [], taken: 0 } : oldest;
    if (next?.taken !== 0) return undefined;
    if (this.current) this.full.push(this.current);
    this.current = next;
    return next;
  }
}

/** Starts the page afresh if all its pockets are free, and returns whether they are. */
function rewind(page: Page): boolean {
  const { users } = page;
  while (users.length > 0 && users[users.length - 1].retired) users.pop();
  if (users.length === 0) page.taken = 0;
  return users.length === 0;
}
