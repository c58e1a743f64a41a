// Data goes in, through a kernel and out, a chunk at a time, so it can be far larger than device memory.
// While one chunk is computed on, the next is uploaded and the last is downloaded.
//
//   node dist/examples/streaming.js [elements] [elements a chunk]
import assert from "node:assert/strict";
import { f32, kernel, open, updates } from "gpuferry";

const amplify = kernel({ samples: updates(Float32Array), gain: f32 }, ({ samples, gain }, [i]) => {
  samples[i] = Math.min(samples[i] * gain, 1000);
});

const gpu = await open();
const length = Number(process.argv[2] ?? (gpu.backend === "cuda" ? 2 ** 28 : 2 ** 24));
const chunk = Number(process.argv[3] ?? Math.ceil(length / 64));
const input = new Float32Array(length);
for (let i = 0; i < length; i++) input[i] = i % 1009;
const output = new Float32Array(length);

// All the device memory that is ever used. Each buffer is reused as soon as its last download is done.
const buffers = [0, 1, 2].flatMap(() => gpu.devices.map((device) => device.alloc(Float32Array, chunk)));

const transfers: Promise<unknown>[] = [];
for (let begin = 0, turn = 0; begin < length; begin += chunk, turn++) {
  const end = Math.min(begin + chunk, length);
  const samples = buffers[turn % buffers.length].subarray(0, end - begin);
  // For files of any size, pass { path, offset: begin * 4 } to `write` and `read`.
  transfers.push(samples.write(input.subarray(begin, end)));
  gpu.launch(amplify, samples.length, { samples, gain: 1.5 });
  transfers.push(samples.read(output.subarray(begin, end)));
}
await Promise.all(transfers);

assert.ok(output.every((value, i) => value === Math.min(input[i] * 1.5, 1000)));
console.log(`Streamed ${length} elements through ${buffers.length} buffers of ${chunk}. Verified.`);
await gpu.close();
