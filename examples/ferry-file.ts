// Scatters a file over the devices, passes every part round the ring of devices, gathers it, and checks each byte.
// Usage: npm start [-- FILE]
import { randomFillSync } from "node:crypto";
import { closeSync, openSync, readSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { type FerryArray, open } from "gpuferry";

const MiB = 2 ** 20;
/** No TypedArray can hold the largest files, so the bytes come back in pieces. */
const PIECE_BYTES = 1024 * MiB;

// npm runs scripts in the package's folder, and says in INIT_CWD where the command was typed.
const path = process.argv[2] && resolve(process.env.INIT_CWD ?? "", process.argv[2]);
const generated = path ? undefined : randomFillSync(Buffer.alloc(256 * MiB));

let gpu = await open();
if (gpu.devices.length === 1) {
  console.log(`There is one ${gpu.backend === "cuda" ? "GPU" : "device"}, so three logical devices share it.`);
  await gpu.close();
  gpu = await open({ devices: 3 });
}

try {
  await ferry(generated?.length ?? sizeOf(path));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
} finally {
  await gpu.close();
}

async function ferry(bytes: number): Promise<void> {
  const { devices } = gpu;
  await describeDevices();
  const limit = await measureLinks();
  console.log(`\n${path ?? "Generated data"}: ${bytes.toLocaleString("en")} bytes`);

  // Stop n holds every part n devices further round the ring. After a whole lap, each is home again.
  const ring = (hops: number): number[] => devices.map((_, index) => (index + hops) % devices.length);
  const stops = [...devices.keys(), 0].map((hops) => gpu.shard(Uint8Array, bytes, { devices: ring(hops) }));
  const [first, last] = [stops[0], stops[devices.length]];

  const scatter = await secondsFor(() => first.write(generated ?? { path }));
  report("scatter", bytes / scatter, limit.up);

  const relay = await secondsFor(() => {
    for (let hop = 1; hop < stops.length; hop++) stops[hop].set(stops[hop - 1]);
  });
  report("relay", (bytes * devices.length) / relay, limit.across);

  const arrived = Buffer.alloc(Math.min(bytes, PIECE_BYTES)).fill(1);
  let gather = 0;
  for (let offset = 0; offset < bytes; offset += PIECE_BYTES) {
    const piece = arrived.subarray(0, bytes - offset);
    gather += await secondsFor(() => last.subarray(offset, offset + piece.length).read(piece));
    if (!piece.equals(original(offset, piece.length))) throw new Error(`The bytes from ${offset} on came back wrong.`);
  }
  report("gather", bytes / gather, limit.down);
  console.log("\nEvery byte came back unchanged.");
}

async function describeDevices(): Promise<void> {
  for (const { index, name } of gpu.devices) console.log(`device ${index}: ${name}`);
  for (const { index } of gpu.devices) {
    const next = (index + 1) % gpu.devices.length;
    const { kind, reason } = await gpu.route(index, next);
    console.log(`route ${index} -> ${next}: ${kind} (${reason})`);
  }
}

/** Bytes a second with nothing in the way: plain copies from and to pinned memory, and to the next device. */
async function measureLinks(): Promise<{ up: number; down: number; across: number }> {
  const bytes = 192 * MiB;
  const pinned = gpu.pinned(Uint8Array, bytes);
  const here = gpu.shard(Uint8Array, bytes);
  const next = gpu.shard(Uint8Array, bytes, { devices: [...gpu.devices.slice(1), gpu.devices[0]] });
  const best = async (to: FerryArray, from: FerryArray): Promise<number> => {
    const runs: number[] = [];
    for (let run = 0; run < 3; run++) runs.push(await secondsFor(() => to.set(from)));
    return bytes / Math.min(...runs);
  };
  const limits = { up: await best(here, pinned), down: await best(pinned, here), across: await best(next, here) };
  // The first large transfers start the copy threads and pin their buffers, which is no part of a link's speed.
  const scratch = await here.read();
  for (const until = performance.now() + 500; performance.now() < until; ) await here.write(await here.read(scratch));
  for (const array of [pinned, here, next]) array.dispose();
  return limits;
}

async function secondsFor(work: () => unknown): Promise<number> {
  await gpu.idle();
  const began = performance.now();
  await Promise.all([work(), gpu.idle()]);
  return (performance.now() - began) / 1000;
}

function report(stage: string, rate: number, limit: number): void {
  const gigabytes = (perSecond: number): string => ((perSecond || 0) / 1e9).toFixed(1).padStart(7);
  console.log(`${stage.padEnd(8)}${gigabytes(rate)} GB/s   link${gigabytes(limit)} GB/s`);
}

function sizeOf(file: string): number {
  const stats = statSync(file);
  if (!stats.isFile()) throw new Error(`${file} is not a regular file. Give a file, or none for generated data.`);
  return stats.size;
}

/** Read by Node, so that the check does not rest on gpuferry. */
function original(offset: number, length: number): Buffer {
  if (generated) return generated.subarray(offset, offset + length);
  const bytes = Buffer.allocUnsafe(length);
  const fd = openSync(path, "r");
  const got = readSync(fd, bytes, 0, length, offset);
  closeSync(fd);
  return bytes.subarray(0, got);
}
