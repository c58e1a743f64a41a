import { Fifo } from "../../base/fifo.js";
import type { Letter } from "./letter.js";

/** Where a channel hands what it gets. */
export interface Inbox {
  deliver(from: number, letter: Letter): void;
  /** Nothing more will come from that rank. `how` completes "Rank 1 ...". */
  hangUp(from: number, how: string): void;
  /** There is something to poll for. */
  wake(): void;
}

/** Carries letters to and from some ranks, in order. */
export interface Channel {
  readonly ranks: readonly number[];
  /** Whether it can wake a rank that has stopped polling. */
  readonly hasBell: boolean;
  /** Whether it has work that only polling moves on. */
  readonly isBusy: boolean;
  open(inbox: Inbox): void;
  /** An `urgent` letter is read even by a rank that waits for nothing, if there is a bell. */
  send(to: number, letter: Letter, urgent: boolean): void;
  /** Returns whether anything moved. */
  poll(): boolean;
  /** While this rank sleeps, every letter rings the bell. */
  sleep(asleep: boolean): void;
  close(): void;
}

/** From a rank to itself. */
export class Loopback implements Channel {
  readonly ranks: readonly number[];
  readonly hasBell = true;
  private readonly letters = new Fifo<Letter>();
  private inbox!: Inbox;

  constructor(private readonly rank: number) {
    this.ranks = [rank];
  }

  get isBusy(): boolean {
    return this.letters.length > 0;
  }

  open(inbox: Inbox): void {
    this.inbox = inbox;
  }

  send(_to: number, letter: Letter): void {
    this.letters.push(letter);
  }

  poll(): boolean {
    const count = this.letters.length;
    for (let index = 0; index < count; index++) this.inbox.deliver(this.rank, this.letters.shift() as Letter);
    return count > 0;
  }

  sleep(): void {}

  close(): void {}
}
