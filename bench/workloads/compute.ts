import { formatBytes } from "../../src/base/text.js";
import { randomFloats } from "../../src/cli/measure/data.js";
import { type Precision, plateKernel, plateStep, RATE, saxpyKernel } from "../kernels.js";
import { timeSteps, verifyFloats } from "../support.js";
import type { Bench, Case, Workload } from "../workload.js";

const LAUNCHES = 8;
const FACTOR = 1.5;

async function saxpy(bench: Bench, side: number, precision: Precision): Promise<number> {
  const gpu = await bench.open();
  const [device] = gpu.devices;
  const data = randomFloats(side * side);
  const [x, y, to] = [
    await device.upload(data),
    device.alloc(Float32Array, data.length),
    device.alloc(Float32Array, data.length),
  ];
  y.subarray(1).set(x.subarray(0, data.length - 1));
  const kernel = saxpyKernel(precision);
  const seconds = await timeSteps(gpu, LAUNCHES, () => gpu.launch(kernel, data.length, { x, y, to, a: FACTOR }));
  await verifyFloats(to, (i) => FACTOR * data[i] + (i > 0 ? data[i - 1] : 0));
  for (const array of [x, y, to]) array.dispose();
  return seconds;
}

async function stencil(bench: Bench, side: number, precision: Precision): Promise<number> {
  const gpu = await bench.open();
  const [device] = gpu.devices;
  const data = randomFloats(side * side);
  const [from, to] = [await device.upload(data), device.alloc(Float32Array, data.length)];
  const kernel = plateKernel(precision);
  const seconds = await timeSteps(gpu, LAUNCHES, () => gpu.launch(kernel, [side, side], { from, to, rate: RATE }));
  await verifyFloats(to, plateStep(data, side));
  for (const array of [from, to]) array.dispose();
  return seconds;
}

function kernelSpeed(bench: Bench): Case[] {
  const side = bench.size(16_384, 128);
  const kernels = [
    { name: "saxpy", time: saxpy, args: { length: side * side, factor: FACTOR, launches: LAUNCHES } },
    { name: "stencil", time: stencil, args: { side, rate: RATE, launches: LAUNCHES } },
  ];
  return kernels.flatMap(({ name, time, args }) =>
    (["f32", undefined] as const).map((precision) => ({
      title: `${name} over ${formatBytes(4 * side * side)}, ${precision ?? "default"} precision`,
      measure: () => time(bench, side, precision),
      peer: { name, args },
      targets: [{ against: "cuda", speedup: precision === "f32" ? 0.9 : 0.7 }],
    })),
  );
}

export const compute: Workload[] = [{ row: 16, name: "kernel-speed", cases: kernelSpeed }];
