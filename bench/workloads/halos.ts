import { KiB } from "../../src/base/text.js";
import { randomBytes, randomFloats, verifyArray } from "../../src/cli/measure/data.js";
import { medianSeconds } from "../../src/cli/measure/timing.js";
import { bareStripes } from "../bare/small.js";
import { diffused, plateKernel, plateStep, RATE, tube } from "../kernels.js";
import { Duel, loopOf, openStaged, timeSteps, verifyFloats } from "../support.js";
import type { Bench, Case, Workload } from "../workload.js";

const SHARDS = 3;
const ROWS = 32;

function tubeAfter(steps: number, start: Float32Array, width: number): Float32Array {
  let [from, to] = [start.slice(), start.slice()];
  for (let step = 0; step < steps; step++) {
    for (let row = 0; row < from.length; row += width) {
      for (let i = row + 1; i < row + width - 1; i++) to[i] = diffused(from, i, width);
    }
    [from, to] = [to, from];
  }
  return from;
}

async function timeTube(bench: Bench, width: number, steps: number, replayed: boolean): Promise<number> {
  const gpu = await bench.open({ devices: SHARDS });
  const shape = [SHARDS * ROWS, width];
  const start = randomFloats(SHARDS * ROWS * width);
  const [a, b] = [0, 1].map(() => gpu.shard(Float32Array, shape, { halo: 1, periodic: true }));
  const twoSteps = () => {
    gpu.launch(tube, shape, { from: a, to: b, rate: RATE });
    gpu.launch(tube, shape, { from: b, to: a, rate: RATE });
  };
  const recording = replayed ? gpu.record(twoSteps) : undefined;
  function advance(count: number): Promise<void> {
    if (recording) recording.replay(count / 2);
    else for (let step = 0; step < count; step += 2) twoSteps();
    return gpu.idle();
  }

  await a.write(start);
  const seconds = await medianSeconds(() => advance(steps));
  // Enough steps for a halo to have crossed a whole shard; plain JavaScript would take seconds over all of them.
  const checked = Math.min(steps, 40);
  await a.write(start);
  await advance(checked);
  await verifyArray(a, tubeAfter(checked, start, width));
  return seconds / steps;
}

function haloSteps(bench: Bench, replayed: boolean): Case {
  const width = bench.size(7168, 16);
  const steps = bench.size(replayed ? 1000 : 200, 20);
  return {
    title: `stencil step with halos, ${replayed ? "replayed" : "plain loop"}`,
    measure: () => timeTube(bench, width, steps, replayed),
    peer: {
      name: replayed ? "halo_graph" : "halo_loop",
      args: { shards: SHARDS, rows: ROWS, width, rate: RATE, steps },
    },
    targets: [replayed ? { against: "tuned", speedup: 1.5 } : { against: "call", speedup: 2 }],
  };
}

function stripes(bench: Bench): Case {
  const bytes = 28 * KiB;
  const exchanges = bench.size(200, 4);
  const duel = new Duel("bare", "pinned copies", exchanges);
  return {
    title: "two 28 KiB stripes through the host",
    async measure() {
      const gpu = await openStaged(bench, 2);
      const data = [randomBytes(2 * bytes).subarray(0, bytes), randomBytes(2 * bytes).subarray(bytes)];
      const edges = await Promise.all(gpu.devices.map((device, i) => device.upload(data[i])));
      const halos = gpu.devices.map((device) => device.alloc(Uint8Array, bytes)).reverse();
      const swaps = loopOf(gpu, exchanges, () => gpu.copyAll(halos, edges));
      const seconds = await duel.time(
        swaps,
        gpu.backend === "cuda" ? (time) => bareStripes(bytes, exchanges, time) : undefined,
      );
      for (const [i, halo] of halos.entries()) await verifyArray(halo, data[i]);
      return seconds;
    },
    references: [duel],
    targets: [{ against: "bare", speedup: 1.5 }],
  };
}

function largeGrid(bench: Bench): Case {
  const side = bench.size(16_384, 96);
  async function timeOn(devices: number): Promise<number> {
    const gpu = await bench.open({ devices });
    const data = randomFloats(side * side);
    const grids = [0, 1].map(() => gpu.shard(Float32Array, [side, side], { halo: 1 }));
    const kernel = plateKernel(undefined);
    const queue = (step: number) =>
      gpu.launch(kernel, [side, side], { from: grids[step % 2], to: grids[1 - (step % 2)], rate: RATE });
    await grids[0].write(data);
    queue(0);
    await verifyFloats(grids[1], plateStep(data, side));
    return timeSteps(gpu, 20, queue);
  }
  return {
    title: `step of a ${side} × ${side} grid on 3 devices`,
    measure: () => timeOn(SHARDS),
    references: [{ role: "baseline", name: "on 1 device", measure: () => timeOn(1) }],
    targets: [{ against: "baseline", timeRatio: 1.05 }],
  };
}

export const halos: Workload[] = [
  { row: 11, name: "halo-loop", cases: (bench) => [haloSteps(bench, false)] },
  { row: 12, name: "halo-replay", cases: (bench) => [haloSteps(bench, true)] },
  { row: 18, name: "stripes", cases: (bench) => [stripes(bench)] },
  { name: "large-grid", cases: (bench) => [largeGrid(bench)] },
];
