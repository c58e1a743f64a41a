import type { Block } from "../memory/block.js";
import { addressOfBlock, adoptBlock, aliasOf, exportBlock, importBlock } from "../memory/remote.js";
import type { Loan } from "./control/messages.js";
import type { Party } from "./control/post.js";
import type { Seat } from "./seat.js";

/** A rank that is short of memory waits this long for the others to let go of a block that it wants to free. */
export const RECALL_MS = 1000;

interface Lent {
  readonly block: Block;
  readonly loan: Loan;
  readonly borrowers: Set<number>;
  onReturned: (() => void) | undefined;
}

interface Borrowed {
  readonly block: Block;
  users: number;
  recalled: boolean;
}

/**
 * Blocks that ranks let each other use. Opening one is slow, so a borrower keeps it open until its owner is about to
 * free it. An id is never used again, so a new block at an old address cannot be mistaken for the old one.
 */
export class Loans implements Party {
  private readonly byBlock = new WeakMap<Block, Lent | "refused">();
  private readonly lent = new Map<number, Lent>();
  /** By owner, then by id. */
  private readonly borrowed: Map<number, Borrowed>[];
  private lastId = 0;
  private recalls = 0;
  private lastRecall = 0;

  constructor(private readonly seat: Seat) {
    this.borrowed = Array.from({ length: seat.size }, () => new Map());
    seat.post.admit(this);
    seat.post.on("recall", ({ loan }, from) => this.giveBack(from, loan));
    seat.post.on("returned", ({ loan, stillInUse }, from) => {
      const lent = this.lent.get(loan);
      if (lent && stillInUse) lent.block.aliased = true;
      this.onReturned(lent, from);
    });
  }

  get isWaiting(): boolean {
    return this.isPressing;
  }

  get isPressing(): boolean {
    return this.recalls > 0 && performance.now() < this.lastRecall + RECALL_MS;
  }

  get isBorrowing(): boolean {
    return this.borrowed.some((blocks) => blocks.size > 0);
  }

  get isSettled(): boolean {
    return this.lent.size === 0;
  }

  /** Whether `lend` would work. The driver exports only some of its memory. */
  canLend(block: Block, toProcess: boolean): boolean {
    if (this.byBlock.get(block) === "refused" || !block.free) return false;
    try {
      this.describe(block, toProcess);
      return true;
    } catch {
      this.byBlock.set(block, "refused");
      return false;
    }
  }

  /** The block is not freed until each of those ranks has given it back or gone. */
  lend(block: Block, ranks: readonly number[], toProcess: boolean): Loan {
    const lent = this.describe(block, toProcess);
    for (const rank of ranks) if (!this.seat.post.gone[rank]) lent.borrowers.add(rank);
    if (lent.borrowers.size > 0) this.lent.set(lent.loan.id, lent);
    return lent.loan;
  }

  /** Another rank's block, until the result's `free` is called. Unless it is `kept` for next time, it then goes back. */
  borrow(owner: number, loan: Loan, kept: boolean): Block {
    const { engine, home } = this.seat;
    let borrowed = this.borrowed[owner].get(loan.id);
    if (!borrowed) {
      const { driver } = engine;
      const block = loan.handle ? importBlock(driver, home, loan.handle, loan.bytes) : adoptBlock(driver, home, loan);
      borrowed = { block, users: 0, recalled: !kept };
      this.borrowed[owner].set(loan.id, borrowed);
    }
    const held = borrowed;
    held.users++;
    return aliasOf(held.block, () => {
      if (--held.users === 0 && held.recalled) this.giveBack(owner, loan.id);
    });
  }

  /** Gives back all that is borrowed, as its last use ends, and asks for all that is lent. */
  settle(): void {
    for (let owner = 0; owner < this.seat.size; owner++) this.giveBackAll(owner);
    for (const lent of this.lent.values()) this.recall(lent);
  }

  /** What is still borrowed once no work is queued is held by a recording, which can be replayed until its runtime closes. */
  disown(): void {
    const { engine, post } = this.seat;
    this.borrowed.forEach((blocks, owner) => {
      for (const [id, { block }] of blocks) {
        if (engine.isClosed) block.free?.();
        else engine.allocator.adopt(block);
        post.send(owner, "returned", { loan: id, stillInUse: !engine.isClosed }, true);
      }
      blocks.clear();
    });
  }

  /** No more answers can come. What is still out may yet be read, so it is never freed. */
  forget(): void {
    for (const { block } of this.lent.values()) block.aliased = true;
    for (let rank = 0; rank < this.seat.size; rank++) this.onGone(rank);
  }

  onGone(rank: number): void {
    this.giveBackAll(rank);
    for (const lent of [...this.lent.values()]) this.onReturned(lent, rank);
  }

  private describe(block: Block, toProcess: boolean): Lent {
    const known = this.byBlock.get(block);
    if (typeof known === "object") return known;
    const handle = toProcess ? exportBlock(this.seat.engine.driver, block) : undefined;
    const loan = { ...addressOfBlock(block), id: ++this.lastId, handle };
    const lent: Lent = { block, loan, borrowers: new Set(), onReturned: undefined };
    this.byBlock.set(block, lent);
    block.claims ??= [];
    block.claims.push((released) => this.reclaim(lent, released));
    return lent;
  }

  private reclaim(lent: Lent, released: () => void): void {
    if (lent.borrowers.size === 0) {
      released();
      return;
    }
    lent.onReturned = released;
    this.recalls++;
    this.lastRecall = performance.now();
    this.recall(lent);
  }

  private recall({ loan, borrowers }: Lent): void {
    for (const rank of borrowers) this.seat.post.send(rank, "recall", { loan: loan.id }, true);
  }

  private onReturned(lent: Lent | undefined, rank: number): void {
    if (!lent?.borrowers.delete(rank) || lent.borrowers.size > 0) return;
    this.lent.delete(lent.loan.id);
    if (lent.onReturned) this.recalls--;
    lent.onReturned?.();
  }

  private giveBackAll(owner: number): void {
    for (const id of [...this.borrowed[owner].keys()]) this.giveBack(owner, id);
  }

  private giveBack(owner: number, id: number): void {
    const borrowed = this.borrowed[owner].get(id);
    if (borrowed && borrowed.users > 0) {
      borrowed.recalled = true;
      return;
    }
    this.borrowed[owner].delete(id);
    borrowed?.block.free?.();
    this.seat.post.send(owner, "returned", { loan: id }, true);
  }
}
