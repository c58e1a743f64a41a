import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { kernel, writes } from "gpuferry";

export const KiB = 1024;
export const MiB = 1024 * KiB;

/** Bytes that any rank can work out from the seed, and in which a misplaced chunk shows. */
export function bytesOf(seed, length) {
  const words = new Int32Array(Math.ceil(length / 4));
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  for (let index = 0; index < words.length; index++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    words[index] = state;
  }
  return new Uint8Array(words.buffer, 0, length);
}

export async function assertHolds(array, expected, what = "the array") {
  const actual = await array.read();
  const asBytes = (view) => Buffer.from(view.buffer, view.byteOffset, view.byteLength);
  assert.ok(asBytes(actual).equals(asBytes(expected)), `${what} holds other bytes than expected`);
}

const overrun = kernel({ out: writes(Int32Array) }, ({ out }, [i]) => {
  out[i + 1] = 1;
});

/** Queues work on an Int32Array that fails with OUT_OF_BOUNDS. */
export function spoil(gpu, array) {
  gpu.launch(overrun, array.length, { out: array });
}

/** Keeps this rank from answering. */
export function freeze(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

export function neighbours({ rank, size }) {
  return { next: (rank + 1) % size, previous: (rank + size - 1) % size };
}

export function footprint() {
  const maps = readFileSync("/proc/self/maps", "latin1").split("\n");
  return {
    descriptors: readdirSync("/proc/self/fd").length,
    mappings: maps.filter((line) => /gpuferry-|nvidia/.test(line)).length,
  };
}
