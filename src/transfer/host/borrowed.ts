import { createHash } from "node:crypto";
import { FerryError } from "../../base/errors.js";
import { addressOf, bufferAt } from "../../base/native.js";
import { GiB } from "../../base/text.js";
import { Block, type Span } from "../../memory/block.js";
import type { History } from "../../memory/history.js";

/**
 * The caller's memory, for the length of one call. All such blocks share a history, in which an offset is an address,
 * so calls on the same bytes are ordered whichever view or buffer object names them.
 */
export class BorrowedBlock extends Block {
  readonly all: Span;
  private readonly buffer: ArrayBufferLike;
  private readonly end: number;

  /** It is `untouched` when it has only just been allocated. */
  constructor(
    view: ArrayBufferView,
    history: History,
    readonly untouched: boolean,
  ) {
    super({ kind: "borrowed", bytes: Number.MAX_SAFE_INTEGER, history, life: { lastSerial: Infinity } });
    // Asking for the buffer first moves a tiny array off the JavaScript heap, to where its address holds.
    this.buffer = view.buffer;
    this.end = view.byteOffset + view.byteLength;
    this.all = this.span(addressOf(view), view.byteLength);
  }

  /** Holding a buffer does not hold its memory: transferring or shrinking it frees that at once. */
  get isAttached(): boolean {
    return this.buffer.byteLength >= this.end;
  }

  checkAttached(): void {
    if (this.isAttached) return;
    throw new FerryError(
      "BUFFER_DETACHED",
      "A JavaScript array was transferred or shrunk while gpuferry was using it. Await the call first.",
    );
  }

  /** A digest of the bytes, by which the checker sees that they changed. */
  fingerprint({ offset, end }: Span): string {
    const hash = createHash("sha1");
    for (let at = offset; at < end; at += GiB) hash.update(new Uint8Array(bufferAt(at, Math.min(GiB, end - at))));
    return hash.digest("hex");
  }
}
