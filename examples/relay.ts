// Device 0 produces A and then B. Each travels 0 → 1 → 2 while production goes on, and devices 1 and 2 compute on both.
// The loop reads as if every call ran to its end; `gpuferry trace` shows what overlapped.
//
//   node dist/examples/relay.js [elements] [rounds]
import assert from "node:assert/strict";
import { f64, kernel, open, reads, updates, writes } from "gpuferry";

// Square roots by Newton's method, standing in for real work.
const produce = kernel(
  { out: writes(Float32Array), scale: f64 },
  ({ out, scale }, [i]) => {
    const square = ((i % 997) + 1) * scale;
    let root = square;
    for (let step = 0; step < 32; step++) root = (root + square / root) / 2;
    out[i] = root;
  },
  { name: "produce" },
);

const accumulate = kernel(
  { a: reads(Float32Array), b: reads(Float32Array), total: updates(Float32Array) },
  ({ a, b, total }, [i]) => {
    total[i] += a[i] * b[i];
  },
  { name: "accumulate" },
);

const gpu = await open({ devices: 3 });
const length = Number(process.argv[2] ?? (gpu.backend === "cuda" ? 2 ** 24 : 2 ** 16));
const rounds = Number(process.argv[3] ?? 6);

const onEveryDevice = (label: string) => gpu.devices.map((device) => device.alloc(Float32Array, length, { label }));
const [a, b, total] = ["A", "B", "total"].map(onEveryDevice);

const scalesOf = (round: number) => [2 * round + 1, 2 * round + 2];

for (let round = 0; round < rounds; round++) {
  const [scaleA, scaleB] = scalesOf(round);
  gpu.launch(produce, length, { out: a[0], scale: scaleA });
  a[1].set(a[0]); // A travels while B is produced,
  a[2].set(a[1]);
  gpu.launch(produce, length, { out: b[0], scale: scaleB });
  b[1].set(b[0]); // and B while the next A is.
  b[2].set(b[1]);
  for (const at of [1, 2]) gpu.launch(accumulate, length, { a: a[at], b: b[at], total: total[at] });
}

let gain = 0;
for (let round = 0; round < rounds; round++) gain += Math.sqrt(scalesOf(round).reduce((x, y) => x * y));
for (const result of await Promise.all([total[1].read(), total[2].read()])) {
  assert.ok(result.every((value, i) => Math.abs(value / (((i % 997) + 1) * gain) - 1) < 1e-5));
}

const { kind } = await gpu.route(gpu.devices[0], gpu.devices[1]);
console.log(`Relayed A and B ${rounds} times, ${length} elements each, by the ${kind} route. Verified.`);
await gpu.close();
