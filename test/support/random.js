import { createCipheriv } from "node:crypto";

/** The same bytes for the same seed, at a speed that suits large arrays. */
export function seededBytes(count, seed = 1) {
  const key = Buffer.alloc(16);
  key.writeDoubleLE(seed);
  return createCipheriv("aes-128-ctr", key, key).update(Buffer.alloc(count));
}

export function randomSource(seed) {
  let pool = Buffer.alloc(0);
  let draws = 0;
  const below = (limit) => {
    if (pool.length === 0) pool = seededBytes(4096, seed + 1 / (2 + draws));
    draws++;
    const value = pool.readUInt32LE() % limit;
    pool = pool.subarray(4);
    return value;
  };
  return {
    below,
    pick: (choices) => choices[below(choices.length)],
    bytes: (count) => seededBytes(count, below(2 ** 32)),
  };
}
