import { randomFillSync } from "node:crypto";
import { FerryError } from "../../base/errors.js";
import { GiB } from "../../base/text.js";
import type { FerryArray } from "../../index.js";

/** Random data repeats after a prime number of words, so a chunk in the wrong place never matches. */
const TILE_WORDS = 4_194_301;

/** One buffer for all measurements, made again only to grow: the first touch of a gigabyte costs more than a copy. */
function pool(initialize?: (words: Uint32Array) => void): (bytes: number) => Uint8Array<ArrayBuffer> {
  let words = new Uint32Array(0);
  return (bytes) => {
    if (words.byteLength < bytes) {
      words = new Uint32Array(Math.ceil(bytes / 4));
      initialize?.(words);
    }
    return new Uint8Array(words.buffer, 0, bytes);
  };
}

/** Random bytes that are also floats, between 1/8 and 2 in magnitude. They are shared: never write to them. */
export const randomBytes = pool((words) => {
  const tile = randomFillSync(words.subarray(0, TILE_WORDS));
  for (let i = 0; i < tile.length; i++) tile[i] = (tile[i] & 0x81ffffff) | 0x3e000000;
  for (let at = tile.length; at < words.length; at += tile.length) words.copyWithin(at, 0, tile.length);
});

/** Arbitrary bytes, which the next call hands out again. */
export const scratchBytes = pool();

export function randomFloats(length: number): Float32Array<ArrayBuffer> {
  return new Float32Array(randomBytes(4 * length).buffer, 0, length);
}

export function scratchFloats(length: number): Float32Array<ArrayBuffer> {
  return new Float32Array(scratchBytes(4 * length).buffer, 0, length);
}

/** Throws unless both hold the same bytes. */
export function verifyBytes(actual: ArrayBufferView, expected: ArrayBufferView): void {
  const piece = (view: ArrayBufferView, at: number) =>
    Buffer.from(view.buffer, view.byteOffset + at, Math.min(GiB, view.byteLength - at));
  if (actual.byteLength !== expected.byteLength) {
    throw new FerryError("WRONG_BYTES", `${actual.byteLength} bytes arrived instead of ${expected.byteLength}.`);
  }
  for (let at = 0; at < expected.byteLength; at += GiB) {
    const [got, wanted] = [piece(actual, at), piece(expected, at)];
    if (got.equals(wanted)) continue;
    const first = at + got.findIndex((byte, i) => byte !== wanted[i]);
    throw new FerryError("WRONG_BYTES", `Byte ${first} of ${expected.byteLength} is not the one expected.`);
  }
}

/** Overwrites the scratch bytes. */
export async function verifyArray(array: FerryArray, expected: ArrayBufferView): Promise<void> {
  const actual = scratchBytes(array.byteLength).fill(0);
  await array.view(Uint8Array).read(actual);
  verifyBytes(actual, expected);
}
