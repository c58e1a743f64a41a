import type { Socket } from "node:net";
import { Fifo } from "../../base/fifo.js";
import type { Segment } from "../../memory/segment.js";
import type { Channel, Inbox } from "./channel.js";
import type { Letter } from "./letter.js";
import { LETTER_RING_BYTES, LetterRing } from "./letter-ring.js";

const MOST_PER_POLL = 256;
const BELL = Buffer.from("\n");

export const MAILBOX_BYTES = 2 * LETTER_RING_BYTES;

/** To one rank of this machine: polled rings in shared memory. The socket is its bell, and closes if that rank dies. */
export class Mailbox implements Channel {
  readonly ranks: readonly number[];
  readonly hasBell = true;
  private readonly outgoing: LetterRing;
  private readonly incoming: LetterRing;
  private backlog = new Fifo<Letter>();
  private inbox!: Inbox;
  private isOpen = true;

  constructor(
    private readonly peer: number,
    private readonly socket: Socket,
    private readonly segment: Segment,
    isLower: boolean,
  ) {
    this.ranks = [peer];
    const rings = [new LetterRing(segment.host), new LetterRing(segment.host + LETTER_RING_BYTES)];
    [this.outgoing, this.incoming] = isLower ? rings : rings.reverse();
  }

  get isBusy(): boolean {
    return this.backlog.length > 0;
  }

  /** The other rank hung up before its first letter. */
  get isAbandoned(): boolean {
    return this.socket.destroyed && this.incoming.isUnused;
  }

  open(inbox: Inbox): void {
    this.inbox = inbox;
    this.socket.on("data", () => inbox.wake());
    this.socket.once("close", () => inbox.wake());
    this.socket.resume().unref();
  }

  send(_to: number, letter: Letter, urgent: boolean): void {
    if (!this.isOpen) return;
    if (this.backlog.length === 0 && this.outgoing.write(letter)) this.ring(urgent);
    else {
      this.backlog.push(letter);
      if (this.backlog.length === 1) this.ring(true);
    }
  }

  poll(): boolean {
    let count = 0;
    for (; this.isOpen && count < MOST_PER_POLL; count++) {
      const letter = this.incoming.read();
      if (letter === undefined) break;
      this.inbox.deliver(this.peer, letter);
    }
    if (count > 0 || !this.isOpen) return count > 0;
    if (!this.socket.destroyed) return this.backlog.length > 0 && this.flush();
    // Only now, so that its last words have been read.
    this.close();
    this.inbox.hangUp(this.peer, "has ended");
    return true;
  }

  sleep(asleep: boolean): void {
    if (this.isOpen) this.incoming.setReaderAsleep(asleep);
  }

  close(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.backlog = new Fifo();
    this.socket.destroy();
    this.segment.close();
  }

  private flush(): boolean {
    const { backlog } = this;
    const before = backlog.length;
    while (backlog.length > 0 && this.outgoing.write(backlog.at(0))) backlog.shift();
    if (backlog.length < before) this.ring(true);
    return backlog.length < before;
  }

  private ring(urgent: boolean): void {
    if ((this.outgoing.claimWaking() || urgent) && this.socket.writableLength === 0) this.socket.write(BELL);
  }
}
