import { bufferAt } from "../../base/native.js";
import { roundUp } from "../../base/numbers.js";
import type { Letter } from "./letter.js";
import { MOST_MESSAGE_BYTES } from "./messages.js";

/** Words of the header, in cache lines of their own. The counts are of bytes, and wrap at 2^32. */
const WRITTEN = 0;
const READ = 32;
const READER_ASLEEP = 64;
const HEADER_BYTES = 512;
const CAPACITY = 4 * MOST_MESSAGE_BYTES;
const LINE_BYTES = 64;
const WORD_BYTES = 8;
const MOST_NUMBERS = LINE_BYTES / WORD_BYTES - 1;
/** A letter that starts near the end runs on past it. */
const SPARE_BYTES = MOST_MESSAGE_BYTES + LINE_BYTES;

export const LETTER_RING_BYTES = HEADER_BYTES + CAPACITY + SPARE_BYTES;

/** Letters in shared memory, from one writer to one reader. Each starts with its bytes of text, or minus its numbers. */
export class LetterRing {
  private readonly header: Int32Array;
  private readonly text: Buffer;
  private readonly words: Float64Array;
  /** This side's own count. */
  private count = 0;
  /** The reader's, as the writer last saw it. Looking costs a cache miss. */
  private knownRead = 0;

  constructor(host: number) {
    const memory = bufferAt(host, LETTER_RING_BYTES);
    this.header = new Int32Array(memory, 0, HEADER_BYTES / 4);
    this.text = Buffer.from(memory, HEADER_BYTES);
    this.words = new Float64Array(memory, HEADER_BYTES);
  }

  get isUnused(): boolean {
    return Atomics.load(this.header, WRITTEN) === 0;
  }

  /** Returns whether there was room. */
  write(letter: Letter): boolean {
    if (!this.hasRoom) this.knownRead = Atomics.load(this.header, READ);
    if (!this.hasRoom) return false;
    const at = this.count & (CAPACITY - 1);
    const first = at / WORD_BYTES;
    if (typeof letter === "string") {
      this.words[first] = this.text.write(letter, at + WORD_BYTES, MOST_MESSAGE_BYTES);
      this.advance(WRITTEN, this.words[first]);
      return true;
    }
    this.words[first] = -letter.length;
    for (let index = 0; index < letter.length; index++) this.words[first + 1 + index] = letter[index];
    this.advance(WRITTEN, 0);
    return true;
  }

  read(): Letter | undefined {
    if (Atomics.load(this.header, WRITTEN) === this.count) return undefined;
    const at = this.count & (CAPACITY - 1);
    const first = at / WORD_BYTES;
    const size = Math.min(this.words[first] | 0, MOST_MESSAGE_BYTES);
    if (size >= 0) {
      const text = this.text.toString("utf8", at + WORD_BYTES, at + WORD_BYTES + size);
      this.advance(READ, size);
      return text;
    }
    const numbers: number[] = [];
    for (let index = 1; index <= Math.min(-size, MOST_NUMBERS); index++) numbers.push(this.words[first + index]);
    this.advance(READ, 0);
    return numbers;
  }

  setReaderAsleep(asleep: boolean): void {
    Atomics.store(this.header, READER_ASLEEP, asleep ? 1 : 0);
  }

  /** True once for each time that the reader has gone to sleep. */
  claimWaking(): boolean {
    return Atomics.load(this.header, READER_ASLEEP) === 1 && Atomics.exchange(this.header, READER_ASLEEP, 0) === 1;
  }

  private get hasRoom(): boolean {
    return ((this.count - this.knownRead) | 0) <= CAPACITY - SPARE_BYTES;
  }

  private advance(word: number, textBytes: number): void {
    this.count = (this.count + roundUp(WORD_BYTES + textBytes, LINE_BYTES)) | 0;
    Atomics.store(this.header, word, this.count);
  }
}
