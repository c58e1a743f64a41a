import { formatBytes, GiB, KiB, MiB } from "../../src/base/text.js";
import { bothWays, timeCopies } from "../../src/cli/measure/copies.js";
import { randomBytes, randomFloats, verifyArray, verifyBytes } from "../../src/cli/measure/data.js";
import { inStep, medianSeconds } from "../../src/cli/measure/timing.js";
import { linkLimit } from "../bare/link.js";
import { collectGarbage, openStaged } from "../support.js";
import type { Bench, Case, Target, Workload } from "../workload.js";

function hostTransfer(bench: Bench, direction: "upload" | "download", size: number, target: Target): Case {
  const bytes = bench.size(size, Math.min(size, MiB));
  const asRate = bytes >= MiB;
  return {
    title: `${direction} ${formatBytes(bytes)}${asRate ? "" : " and wait"}`,
    bytes: asRate ? bytes : undefined,
    async measure() {
      const gpu = await bench.open();
      const [up, down] = bothWays("javascript", gpu.devices[0]);
      return timeCopies(gpu, [direction === "upload" ? up : down], bytes);
    },
    peer: { name: direction, args: { size: bytes } },
    references: asRate ? [linkLimit(direction === "upload" ? "up" : "down", bytes)] : [],
    targets: [target],
  };
}

function large(row: number, name: string, direction: "upload" | "download", bytes: number, speedup: number): Workload {
  return { row, name, cases: (bench) => [hostTransfer(bench, direction, bytes, { against: "call", speedup })] };
}

function downloadNew(bench: Bench): Case {
  const bytes = bench.size(GiB, MiB);
  return {
    title: `download ${formatBytes(bytes)} into a new array`,
    bytes,
    async measure() {
      const gpu = await bench.open();
      const array = await gpu.devices[0].upload(randomBytes(bytes));
      const seconds = await medianSeconds(() => array.read(), inStep(3), collectGarbage);
      verifyBytes(await array.read(), randomBytes(bytes));
      return seconds;
    },
    peer: { name: "download_new", args: { size: bytes } },
    targets: [{ against: "call", speedup: 5 }],
  };
}

function stagedCopy(bench: Bench): Case {
  const bytes = bench.size(256 * MiB, MiB);
  return {
    title: `staged copy of ${formatBytes(bytes)}`,
    bytes,
    async measure() {
      const gpu = await openStaged(bench, 2);
      return timeCopies(gpu, [[gpu.devices[0], gpu.devices[1]]], bytes);
    },
    peer: { name: "staged_copy", args: { size: bytes } },
    references: [linkLimit("both ways", bytes)],
    targets: [{ against: "link", speedup: 0.97 }],
  };
}

function manyCopies(bench: Bench): Case {
  const count = bench.size(1024, 16);
  const length = 7 * KiB;
  return {
    title: `${count} copies of ${formatBytes(4 * length)}`,
    async measure() {
      const gpu = await bench.open();
      const [device] = gpu.devices;
      const data = randomFloats(count * length);
      const parts = Array.from({ length: count }, (_, i) => data.subarray(i * length, (i + 1) * length));
      const sources = await Promise.all(parts.map((part) => device.upload(part)));
      const targets = parts.map(() => device.alloc(Float32Array, length));
      const seconds = await medianSeconds(() => {
        gpu.copyAll(targets, sources);
        return gpu.idle();
      });
      for (const [i, target] of targets.entries()) await verifyArray(target, parts[i]);
      return seconds;
    },
    peer: { name: "many_copies", args: { count, size: 4 * length } },
    targets: [{ against: "call", speedup: 2 }],
  };
}

export const transfers: Workload[] = [
  large(1, "upload-large", "upload", GiB, 5),
  large(2, "upload-medium", "upload", 64 * MiB, 2.5),
  large(3, "upload-small", "upload", 4 * MiB, 1.1),
  large(4, "download", "download", GiB, 3),
  { row: 5, name: "download-new", cases: (bench) => [downloadNew(bench)] },
  {
    row: 6,
    name: "latency",
    cases: (bench) =>
      (["upload", "download"] as const).map((direction) =>
        hostTransfer(bench, direction, 4 * KiB, { against: "call", timeRatio: 1.3 }),
      ),
  },
  { row: 7, name: "staged-copy", cases: (bench) => [stagedCopy(bench)] },
  { row: 8, name: "many-copies", cases: (bench) => [manyCopies(bench)] },
];
