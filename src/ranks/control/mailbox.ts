import type { Socket } from "node:net";
import { Fifo } from "../../base/fifo.js";
import { bufferAt } from "../../base/native.js";
import { roundUp } from "../../base/numbers.js";
import type { Segment } from "../../memory/segment.js";
import type { Channel, Inbox } from "./channel.js";
import { MOST_MESSAGE_BYTES } from "./messages.js";

/** Words of a ring's header, each in a cache line of its own. The counts are of bytes, and wrap at 2^32. */
const [WRITTEN, READ, READER_ASLEEP] = [0, 32, 64];
const HEADER_BYTES = 512;
const RING_BYTES = 4 * MOST_MESSAGE_BYTES;
const LENGTH_BYTES = 4;
const MOST_PER_POLL = 256;
const BELL = Buffer.from("\n");

export const MAILBOX_BYTES = 2 * (HEADER_BYTES + RING_BYTES + 2 * MOST_MESSAGE_BYTES);

/** One direction: one writer, one reader. A text that starts near the end runs on into spare room past it. */
class Ring {
  readonly header: Int32Array;
  private readonly data: Buffer;
  /** This side's own count. */
  private count = 0;

  constructor(host: number) {
    const memory = bufferAt(host, MAILBOX_BYTES / 2);
    this.header = new Int32Array(memory, 0, HEADER_BYTES / 4);
    this.data = Buffer.from(memory, HEADER_BYTES);
  }

  write(text: string): boolean {
    const used = (this.count - Atomics.load(this.header, READ)) | 0;
    if (used > RING_BYTES - 2 * MOST_MESSAGE_BYTES) return false;
    const at = this.count & (RING_BYTES - 1);
    const bytes = this.data.write(text, at + LENGTH_BYTES, MOST_MESSAGE_BYTES);
    this.data.writeInt32LE(bytes, at);
    this.advance(WRITTEN, bytes);
    return true;
  }

  read(): string | undefined {
    if (Atomics.load(this.header, WRITTEN) === this.count) return undefined;
    const at = this.count & (RING_BYTES - 1);
    const bytes = Math.min(this.data.readUInt32LE(at), MOST_MESSAGE_BYTES);
    const text = this.data.toString("utf8", at + LENGTH_BYTES, at + LENGTH_BYTES + bytes);
    this.advance(READ, bytes);
    return text;
  }

  private advance(word: number, bytes: number): void {
    this.count = (this.count + roundUp(LENGTH_BYTES + bytes, 64)) | 0;
    Atomics.store(this.header, word, this.count);
  }
}

/** To one rank of this machine: polled rings in shared memory. The socket is its bell, and closes if that rank dies. */
export class Mailbox implements Channel {
  readonly ranks: readonly number[];
  readonly hasBell = true;
  private readonly outgoing: Ring;
  private readonly incoming: Ring;
  private backlog = new Fifo<string>();
  private inbox!: Inbox;
  private isOpen = true;

  constructor(
    private readonly peer: number,
    private readonly socket: Socket,
    private readonly segment: Segment,
    isLower: boolean,
  ) {
    this.ranks = [peer];
    const rings = [new Ring(segment.host), new Ring(segment.host + MAILBOX_BYTES / 2)];
    [this.outgoing, this.incoming] = isLower ? rings : rings.reverse();
  }

  get isBusy(): boolean {
    return this.backlog.length > 0;
  }

  open(inbox: Inbox): void {
    this.inbox = inbox;
    this.socket.on("data", () => inbox.wake());
    this.socket.once("close", () => inbox.wake());
    this.socket.resume().unref();
  }

  send(_to: number, text: string, urgent: boolean): void {
    if (!this.isOpen) return;
    if (this.backlog.length === 0 && this.outgoing.write(text)) this.ring(urgent);
    else {
      this.backlog.push(text);
      if (this.backlog.length === 1) this.ring(true);
    }
  }

  poll(): boolean {
    let count = 0;
    for (; this.isOpen && count < MOST_PER_POLL; count++) {
      const text = this.incoming.read();
      if (text === undefined) break;
      this.inbox.deliver(this.peer, text);
    }
    if (count > 0 || !this.isOpen) return count > 0;
    if (!this.socket.destroyed) return this.backlog.length > 0 && this.flush();
    // Only now, so that its last words have been read.
    this.close();
    this.inbox.hangUp(this.peer, "has ended");
    return true;
  }

  sleep(asleep: boolean): void {
    if (this.isOpen) Atomics.store(this.incoming.header, READER_ASLEEP, asleep ? 1 : 0);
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
    const { header } = this.outgoing;
    const asleep = Atomics.load(header, READER_ASLEEP) === 1 && Atomics.exchange(header, READER_ASLEEP, 0) === 1;
    if ((urgent || asleep) && this.socket.writableLength === 0) this.socket.write(BELL);
  }
}
