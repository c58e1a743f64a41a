import assert from "node:assert/strict";
import { test } from "node:test";
import { openFor } from "./support/targets.js";

test("a transfer goes on although other JavaScript holds every turn of the event loop for long", async (t) => {
  const gpu = await openFor(t, { backend: "cpu", copyThreads: 0 });
  const bytes = new Uint8Array(16 * 2 ** 20).fill(7);
  const array = gpu.devices[0].alloc(Uint8Array, bytes.length);
  await array.ready();
  const stop = new AbortController();
  let turns = 0;
  const hog = setInterval(() => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 15);
    if (++turns === 300) stop.abort();
  });
  await array.write(bytes, { signal: stop.signal }).finally(() => clearInterval(hog));
  assert.deepEqual(await array.read(), bytes);
});
