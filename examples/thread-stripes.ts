// A thread for each GPU. On every step the three threads pass 28 KiB stripes round a ring, through host memory that
// all their devices map. It makes no difference which thread starts first.
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread } from "node:worker_threads";
import { join, kernel, open, reads, spawn, writes } from "gpuferry";

const THREADS = 3;
const STRIPE = 7168;
const STEPS = 1000;

const addOne = kernel({ from: reads(Float32Array), to: writes(Float32Array) }, ({ from, to }, [i]) => {
  to[i] = from[i] + 1;
});

async function trade(): Promise<void> {
  await sleep(Math.random() * 50);
  const gpu = await open();
  const world = await join(gpu);
  const { rank, size, device } = world;
  const firstValue = (owner: number, i: number): number => owner * STRIPE + i;

  // Two buffers, so that a stripe can arrive in one while the last is still being read from the other.
  const window = await world.window(Float32Array, 2 * STRIPE, { pinned: true, writeCombined: true });
  const buffer = (owner: number, step: number) =>
    window.at(owner % size).subarray((step % 2) * STRIPE, ((step % 2) + 1) * STRIPE);

  await buffer(rank, 0).write(Float32Array.from({ length: STRIPE }, (_, i) => firstValue(rank, i)));
  await window.fence();
  const began = performance.now();
  for (let step = 0; step < STEPS; step++) {
    gpu.launch(addOne, STRIPE, { from: buffer(rank, step), to: buffer(rank + 1, step + 1) }, { device });
    await window.fence();
  }
  const microseconds = ((performance.now() - began) * 1000) / STEPS;

  const origin = (rank + size - (STEPS % size)) % size;
  const stripe = await buffer(rank, STEPS).read();
  if (!stripe.every((value, i) => value === firstValue(origin, i) + STEPS)) throw new Error("The stripe is wrong.");
  console.log(`Thread ${rank} on device ${device.index}: exact after ${STEPS} steps of ${microseconds.toFixed(0)} µs.`);
  await window.close();
  await gpu.close();
}

await (isMainThread ? spawn(THREADS, import.meta.url, { threads: true }) : trade());
