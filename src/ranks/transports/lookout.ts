import { bufferAt } from "../../base/native.js";
import type { Messages } from "../control/messages.js";
import type { Post } from "../control/post.js";
import type { Inlet } from "./inlet.js";
import { stampOffset } from "./outlet.js";

type Chunk = Messages["chunk"];

interface Awaited {
  readonly chunk: Chunk;
  readonly from: number;
}

/**
 * Waits for chunks that were announced while a device was still filling their slots. The device's stamp is seen some
 * microseconds sooner than the sender's letter, which wakes a rank that sleeps and serves where there are no stamps.
 */
export class Lookout {
  private readonly awaited: Awaited[] = [];
  /** By rank. */
  private readonly rings: (Int32Array | undefined)[] = [];

  constructor(
    post: Post,
    private readonly onLoaded: (chunk: Chunk, from: number) => void,
  ) {
    post.lookout = () => this.awaited.length > 0 && this.pass(this.awaited.findIndex(this.isStamped));
    post.on("loaded", ({ id }, rank) => {
      this.pass(this.awaited.findIndex(({ chunk, from }) => from === rank && chunk.id === id));
    });
  }

  watch(from: number, { host, bytes }: Inlet): void {
    this.rings[from] = new Int32Array(bufferAt(host, bytes));
  }

  expect(chunk: Chunk, from: number): void {
    this.awaited.push({ chunk, from });
  }

  private readonly isStamped = ({ chunk, from }: Awaited): boolean => {
    const words = this.rings[from];
    return words !== undefined && Atomics.load(words, stampOffset(chunk.slot) / 4) === chunk.stamp;
  };

  private pass(index: number): boolean {
    if (index < 0) return false;
    const [{ chunk, from }] = this.awaited.splice(index, 1);
    this.onLoaded(chunk, from);
    return true;
  }
}
