import assert from "node:assert/strict";
import { test } from "node:test";
import { openFor } from "./support/targets.js";

test("a transfer goes on although other JavaScript holds every turn of the event loop for long", async (t) => {
  const gpu = await openFor(t, { backend: "cpu", copyThreads: 0 });
  const bytes = new Uint8Array(32 * 2 ** 20).fill(7);
  const array = gpu.devices[0].alloc(Uint8Array, bytes.length);
  await array.ready();
  const stop = new AbortController();
  const written = array.write(bytes, { signal: stop.signal });
  let hog;
  const holdTurn = (turn) => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 15);
    if (turn === 300) stop.abort();
    else hog = setImmediate(holdTurn, turn + 1);
  };
  hog = setImmediate(holdTurn, 0);
  await written.finally(() => clearImmediate(hog));
  assert.deepEqual(await array.read(), bytes);
});
