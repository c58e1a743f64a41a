import { closeSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { formatBytes, GiB, MiB } from "../../src/base/text.js";
import { randomBytes, verifyArray } from "../../src/cli/measure/data.js";
import { medianSeconds, STEADY } from "../../src/cli/measure/timing.js";
import { load } from "../../src/formats/safetensors.js";
import type { FerryArray } from "../../src/index.js";
import { linkLimit } from "../bare/link.js";
import type { Bench, Case, Workload } from "../workload.js";

const LAYERS = 16;
/** Each layer's tensors as parts of 8,192: attention, two feed-forward matrices and two small vectors. */
const SHARES = [512, 512, 512, 512, 3071, 3071, 1, 1];

function layerSizes(bytes: number): number[] {
  return Array.from({ length: LAYERS }, () => SHARES.map((share) => (bytes / LAYERS / 8192) * share)).flat();
}

/** Writes the format by hand, so that the file does not depend on what is measured. Gives each tensor's bytes. */
function writeModel(path: string, sizes: readonly number[]): Map<string, Uint8Array> {
  const pool = randomBytes(Math.max(...sizes) + 4 * sizes.length);
  const tensors = new Map<string, Uint8Array>();
  const header: Record<string, unknown> = {};
  let offset = 0;
  for (const [index, size] of sizes.entries()) {
    const name = `layers.${Math.floor(index / SHARES.length)}.weight${index % SHARES.length}`;
    header[name] = { dtype: "F32", shape: [size / 4], data_offsets: [offset, offset + size] };
    tensors.set(name, pool.subarray(4 * index, 4 * index + size));
    offset += size;
  }
  const text = JSON.stringify(header);
  const padded = Buffer.from(text.padEnd(8 * Math.ceil(text.length / 8)));
  const file = openSync(path, "w");
  for (const piece of [BigUint64Array.of(BigInt(padded.length)), padded, ...tensors.values()])
    writeFileSync(file, piece);
  closeSync(file);
  return tensors;
}

function modelFile(bench: Bench, sizes: readonly number[]): Omit<Case, "title" | "targets"> {
  const path = join(bench.folder, "model.safetensors");
  return {
    async measure() {
      const expected = writeModel(path, sizes);
      const [device] = (await bench.open()).devices;
      let tensors = new Map<string, FerryArray>();
      async function run() {
        tensors = await load(path, device);
        await Promise.all([...tensors.values()].map((tensor) => tensor.ready()));
      }
      const seconds = await medianSeconds(run, STEADY, () => {
        for (const tensor of tensors.values()) tensor.dispose();
      });
      for (const [name, data] of expected) await verifyArray(tensors.get(name) as FerryArray, data);
      return seconds;
    },
    peer: { name: "model_file", args: { path } },
  };
}

function largeModel(bench: Bench): Case {
  const bytes = bench.size(2 * GiB, MiB);
  return {
    ...modelFile(bench, layerSizes(bytes)),
    title: `${formatBytes(bytes)} safetensors file to a device`,
    bytes,
    references: [linkLimit("up", bytes)],
    targets: [{ against: "call", speedup: 8 }],
  };
}

function tinyTensors(bench: Bench): Case {
  const sizes = Array.from({ length: bench.size(10_000, 20) }, (_, index) => 4 * (1 + (index % 257)));
  return {
    ...modelFile(bench, sizes),
    title: `a file of ${sizes.length} tiny tensors to a device`,
    targets: [{ against: "call", timeRatio: 1.3 }],
  };
}

export const files: Workload[] = [
  { row: 15, name: "model-file", cases: (bench) => [largeModel(bench)] },
  { name: "tiny-tensors", cases: (bench) => [tinyTensors(bench)] },
];
