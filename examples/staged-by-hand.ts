// Copies between two devices through two pinned buffers, first with streams and events, then with one `set`.
// Delete any wait or record below and run it with GPUFERRY_CHECK=1 to see the race reported.
import { deepStrictEqual } from "node:assert/strict";
import { open } from "gpuferry";

const CHUNK = 2 ** 18;
const LENGTH = 10 * CHUNK + 12_345;

// Isolated devices have no peer access, so data must travel through the host.
const gpu = await open({ devices: 2, isolate: true });
const [from, to] = gpu.devices;

const data = Uint32Array.from({ length: LENGTH }, (_, i) => i + 1);
const source = from.alloc(Uint32Array, LENGTH, { label: "source" });
const byHand = to.alloc(Uint32Array, LENGTH, { label: "byHand" });
const bySet = to.alloc(Uint32Array, LENGTH, { label: "bySet" });
const stages = [0, 1].map((slot) => gpu.pinned(Uint32Array, CHUNK, { label: `stage ${slot}` }));
await source.write(data);

await gpu.manual({ reads: [source], writes: [...stages, byHand] }, ({ stream, event }) => {
  const producer = stream(from);
  const consumer = stream(to);
  const filled = [event(from), event(from)];
  const drained = [event(to), event(to)];

  for (let begin = 0, slot = 0; begin < LENGTH; begin += CHUNK, slot = 1 - slot) {
    const end = Math.min(begin + CHUNK, LENGTH);
    const stage = stages[slot].subarray(0, end - begin);

    // In each slot's first round its event is unrecorded, and waits for nothing.
    producer.wait(drained[slot]);
    producer.copy(stage, source.subarray(begin, end));
    producer.record(filled[slot]);

    consumer.wait(filled[slot]);
    consumer.copy(byHand.subarray(begin, end), stage);
    consumer.record(drained[slot]);
  }
});

// All of the above, with the buffers, streams and events worked out for you:
bySet.set(source);

deepStrictEqual(await byHand.read(), data);
deepStrictEqual(await bySet.read(), data);
console.log(`Both copies of ${LENGTH} elements are exact.`);
await gpu.close();
