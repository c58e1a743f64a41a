import { formatBytes, GiB, KiB, MiB } from "../../src/base/text.js";
import { randomFloats, scratchFloats, verifyArray } from "../../src/cli/measure/data.js";
import { BRISK, medianSeconds } from "../../src/cli/measure/timing.js";
import { linkLimit } from "../bare/link.js";
import { bareLaunch } from "../bare/small.js";
import { churn, churned, increment, twice } from "../kernels.js";
import { Duel, loopOf, openStaged, timeSteps, verifyFloats } from "../support.js";
import type { Bench, Case, Workload } from "../workload.js";

function launchChain(bench: Bench): Case {
  const length = 1024;
  const launches = bench.size(2000, 20);
  const duel = new Duel("bare", "cuLaunchKernel", launches);
  return {
    title: "a small kernel, launched in a chain",
    async measure() {
      const gpu = await bench.open();
      const values = gpu.devices[0].alloc(Float32Array, length);
      const chain = loopOf(gpu, launches, (step) => {
        if (step === 0) values.fill(0);
        gpu.launch(increment, length, { values });
      });
      const seconds = await duel.time(
        chain,
        gpu.backend === "cuda" ? (time) => bareLaunch(length, launches, time) : undefined,
      );
      await verifyArray(values, new Float32Array(length).fill(launches));
      return seconds;
    },
    peer: { name: "launch_chain", args: { length, launches } },
    references: [duel],
    targets: [{ against: "bare", extraSeconds: 0.75e-6 }],
  };
}

function streaming(bench: Bench): Case {
  const bytes = bench.size(GiB, MiB);
  const chunks = 32;
  const length = bytes / 4 / chunks;
  return {
    title: `${formatBytes(bytes)} in, through a kernel and out`,
    bytes,
    async measure() {
      const gpu = await bench.open();
      const [input, output] = [randomFloats(bytes / 4), scratchFloats(bytes / 4).fill(0)];
      const buffers = Array.from({ length: 4 }, () => gpu.devices[0].alloc(Float32Array, length));
      const seconds = await medianSeconds(() => {
        const pending: Promise<unknown>[] = [];
        for (let chunk = 0; chunk < chunks; chunk++) {
          const values = buffers[chunk % buffers.length];
          const [begin, end] = [chunk * length, (chunk + 1) * length];
          pending.push(values.write(input.subarray(begin, end)));
          gpu.launch(twice, length, { values });
          pending.push(values.read(output.subarray(begin, end)));
        }
        return Promise.all(pending);
      });
      for (let i = 0; i < input.length; i++) {
        if (output[i] !== 2 * input[i]) throw new Error(`Element ${i} is not twice its input.`);
      }
      return seconds;
    },
    peer: { name: "streaming", args: { size: bytes } },
    references: [linkLimit("both ways", bytes)],
    targets: [
      { against: "call", speedup: 6 },
      { against: "tuned", speedup: 1.5 },
    ],
  };
}

function relayOverlap(bench: Bench): Case {
  const parts = 8;
  const length = bench.size(8 * MiB, 16 * KiB);
  const threads = bench.size(2 ** 20, 256);
  let alone = [Number.NaN];
  return {
    title: "staged relay over 3 devices, under kernels",
    async measure() {
      const gpu = await openStaged(bench, 3);
      const data = randomFloats(parts * length);
      const stops = gpu.devices.map((device) => device.alloc(Float32Array, data.length));
      const results = gpu.devices.map((device) => device.alloc(Float32Array, threads));
      await stops[0].write(data);

      let rounds = 100;
      const compute = () => {
        for (const to of results) gpu.launch(churn, threads, { to, rounds });
      };
      const relay = (part: number) => {
        const [first, second, third] = stops.map((stop) => stop.subarray(part * length, (part + 1) * length));
        second.set(first);
        third.set(second);
      };
      const copies = await timeSteps(gpu, parts, relay);
      // A launch has a fixed cost too, so the rounds take a few corrections to match the copies.
      for (let i = 0; i < 3; i++) rounds = Math.ceil((rounds * copies) / (await timeSteps(gpu, parts, compute, BRISK)));
      alone = [parts * copies, parts * (await timeSteps(gpu, parts, compute, BRISK))];

      for (const array of [...stops.slice(1), ...results]) array.fill(0);
      const together = await timeSteps(gpu, parts, (part) => {
        compute();
        relay(part);
      });
      await verifyArray(stops[2], data);
      for (const result of results) await verifyFloats(result, (i) => churned(i, rounds), 256);
      return parts * together;
    },
    references: [
      { role: "baseline", name: "the longer alone", measure: () => Math.max(...alone) },
      { role: "aside", name: "the shorter alone", measure: () => Math.min(...alone) },
    ],
    targets: [{ against: "baseline", timeRatio: 1.15 }],
  };
}

export const launches: Workload[] = [
  { row: 9, name: "launch-chain", cases: (bench) => [launchChain(bench)] },
  { row: 10, name: "streaming", cases: (bench) => [streaming(bench)] },
  { row: 17, name: "relay-overlap", cases: (bench) => [relayOverlap(bench)] },
];
