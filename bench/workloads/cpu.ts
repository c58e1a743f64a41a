import { formatBytes, MiB } from "../../src/base/text.js";
import { timeCopies } from "../../src/cli/measure/copies.js";
import { randomBytes, randomFloats, scratchBytes, verifyArray } from "../../src/cli/measure/data.js";
import { medianSeconds } from "../../src/cli/measure/timing.js";
import { plateKernel, plateLoop, RATE } from "../kernels.js";
import { timeSteps } from "../support.js";
import type { Bench, Case, Workload } from "../workload.js";

function copy(bench: Bench): Case {
  const bytes = bench.size(256 * MiB, MiB);
  const plainSet = () => medianSeconds(() => scratchBytes(bytes).set(randomBytes(bytes)));
  return {
    title: `CPU devices: copy ${formatBytes(bytes)}`,
    bytes,
    async measure() {
      const gpu = await bench.open({ backend: "cpu" });
      return timeCopies(gpu, [[gpu.devices[0], gpu.devices[1]]], bytes);
    },
    references: [{ role: "baseline", name: "TypedArray.set", measure: plainSet }],
    targets: [{ against: "baseline", speedup: 0.7 }],
  };
}

function stencil(bench: Bench): Case {
  const side = bench.size(2048, 64);
  const expected = new Float32Array(side * side);
  const plainLoop = () => plateLoop(randomFloats(side * side), expected, side);
  return {
    title: `CPU devices: stencil on ${side} × ${side}`,
    async measure() {
      const gpu = await bench.open({ backend: "cpu" });
      const [device] = gpu.devices;
      const [from, to] = [await device.upload(randomFloats(side * side)), device.alloc(Float32Array, side * side)];
      const kernel = plateKernel(undefined);
      const seconds = await timeSteps(gpu, 1, () => gpu.launch(kernel, [side, side], { from, to, rate: RATE }));
      plainLoop();
      await verifyArray(to, expected);
      return seconds;
    },
    references: [{ role: "baseline", name: "a plain loop", measure: () => medianSeconds(plainLoop) }],
    targets: [{ against: "baseline", speedup: 0.5 }],
  };
}

export const cpuDevices: Workload = {
  name: "cpu-devices",
  onCpu: true,
  cases: (bench) => [copy(bench), stencil(bench)],
};
