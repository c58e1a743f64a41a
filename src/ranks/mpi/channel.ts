import { addressOf } from "../../base/native.js";
import { nap } from "../../schedule/pump.js";
import type { Channel, Inbox } from "../control/channel.js";
import type { Letter } from "../control/letter.js";
import { MOST_MESSAGE_BYTES } from "../control/messages.js";
import { ABI } from "./library.js";
import type { MpiSession, Request } from "./session.js";

/** MPI promises tags up to 32767, and each world takes two. */
const WORLDS = 16384;
const MOST_PER_POLL = 256;
/** How a rank says that nothing more will come from it. */
const LAST_WORD = "";

/** Bytes on their way. A receive has a `then`, and a send a `to`. */
interface Transfer extends Request {
  readonly to?: number;
}

/** To all the ranks on other machines. */
export class MpiChannel implements Channel {
  readonly hasBell = false;
  private readonly textTag: number;
  private readonly bytesTag: number;
  private readonly buffer = Buffer.alloc(MOST_MESSAGE_BYTES);
  private readonly stillTalking: Set<number>;
  private textsOut: Request[] = [];
  private bytesUnderWay: Transfer[] = [];
  private inbox: Inbox | undefined = undefined;
  private isOpen = true;

  constructor(
    readonly session: MpiSession,
    readonly ranks: readonly number[],
    generation: number,
  ) {
    this.textTag = 2 * (generation % WORLDS);
    this.bytesTag = this.textTag + 1;
    this.stillTalking = new Set(ranks);
    session.remote.push(this);
  }

  get isBusy(): boolean {
    return this.isOpen && this.textsOut.length + this.bytesUnderWay.length > 0;
  }

  open(inbox: Inbox): void {
    this.inbox = inbox;
  }

  send(to: number, letter: Letter): void {
    if (!this.isOpen) return;
    const memory = Buffer.from(typeof letter === "string" ? letter : JSON.stringify(letter));
    const handle = this.begin("MPI_Isend", addressOf(memory), memory.length, to, this.textTag);
    const request = { handle, memory };
    if (!this.session.isOver(request)) this.textsOut.push(request);
  }

  /** The receiver asks for these in the order in which they were sent. */
  sendBytes(host: number, bytes: number, to: number): void {
    this.bytesUnderWay.push({ handle: this.begin("MPI_Isend", host, bytes, to, this.bytesTag), to });
  }

  receiveBytes(host: number, bytes: number, from: number, then: () => void): void {
    this.bytesUnderWay.push({ handle: this.begin("MPI_Irecv", host, bytes, from, this.bytesTag), then });
  }

  /** Blocks until every text has left. */
  flush(): void {
    while (this.textsOut.length > 0) this.retireTexts();
  }

  poll(): boolean {
    if (!this.isOpen) return false;
    let count = 0;
    while (count < MOST_PER_POLL && this.readOne()) count++;
    this.retireTexts();
    if (this.bytesUnderWay.length === 0) return count > 0;
    const requests = this.bytesUnderWay.splice(0);
    for (const request of requests) {
      if (this.session.isOver(request)) request.then?.();
      // A rank that has said its last word asks for no more bytes.
      else if (request.to === undefined || this.stillTalking.has(request.to)) this.bytesUnderWay.push(request);
    }
    // MPI moves bytes only inside its calls, so polling must not slow down while there are any.
    return true;
  }

  sleep(): void {}

  close(): void {
    for (const rank of this.ranks) this.send(rank, LAST_WORD);
    this.isOpen = false;
    this.inbox = undefined;
  }

  /** Receives end first, since their senders free the memory on hearing the last word. */
  hangUp(): void {
    if (!this.isOpen) return;
    for (const request of this.bytesUnderWay) while (request.then && !this.session.isOver(request)) nap();
    this.close();
  }

  /** MPI may not end with messages unreceived. */
  drain(): void {
    while (this.stillTalking.size > 0) if (!this.readOne()) nap();
    this.flush();
  }

  private begin(
    call: "MPI_Isend" | "MPI_Irecv",
    host: number,
    bytes: number,
    rank: number,
    tag: number,
  ): BigUint64Array {
    const { library, byte, communicator } = this.session;
    const handle = new BigUint64Array(1);
    library.call(call, host, bytes, byte, rank, tag, communicator, handle);
    return handle;
  }

  private retireTexts(): void {
    const firstPending = this.textsOut.findIndex((request) => !this.session.isOver(request));
    if (firstPending !== 0) this.textsOut = firstPending < 0 ? [] : this.textsOut.slice(firstPending);
  }

  private readOne(): boolean {
    const { library, byte, communicator, int, status } = this.session;
    const { MPI_ANY_SOURCE, sourceIndex } = ABI[library.family];
    library.call("MPI_Iprobe", MPI_ANY_SOURCE, this.textTag, communicator, int, status);
    if (int[0] === 0) return false;
    const from = status[sourceIndex];
    library.call("MPI_Recv", this.buffer, this.buffer.length, byte, from, this.textTag, communicator, status);
    library.call("MPI_Get_count", status, byte, int);
    const text = this.buffer.toString("utf8", 0, int[0]);
    if (text !== LAST_WORD) this.inbox?.deliver(from, text);
    else if (this.stillTalking.delete(from)) this.inbox?.hangUp(from, "has ended");
    return true;
  }
}
