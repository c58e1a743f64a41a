// Runs random programs for a long time, and fails on a wrong byte, a hang or growing memory.
// Usage: npm run soak -- ranks|simulated [SECONDS]
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import * as ferry from "gpuferry";
import * as testing from "gpuferry/testing";
import { collectGarbage } from "../dist/src/base/garbage.js";
import { seededBytes } from "./support/random.js";
import { programRunner } from "./support/random-program.js";
import { simulatedRunner } from "./support/simulated-programs.js";

const MiB = 2 ** 20;
const HANG_MS = 60_000;

/** Calls `round` until `goesOn` says no. Memory in the last third must peak no higher than in the one before. */
async function soak(name, seconds, round, gauges, goesOn = async (wanted) => wanted) {
  const began = performance.now();
  const progress = () => (performance.now() - began) / 1000 / seconds;
  const peaks = [{}, {}, {}];
  const watchdog = setTimeout(() => assert.fail(`${name} hung`), HANG_MS);
  let rounds = 0;
  for (let nextSample = 0; await goesOn(progress() < 1); watchdog.refresh()) {
    await round(++rounds);
    if (progress() < nextSample) continue;
    nextSample = progress() + 1 / 30;
    const own = await gauges();
    collectGarbage();
    const { heapUsed, rss } = process.memoryUsage();
    const sample = {
      heap: heapUsed,
      resident: rss,
      descriptors: readdirSync("/proc/self/fd").length * MiB,
      ...own,
    };
    const peak = peaks[Math.min(2, Math.floor(3 * progress()))];
    for (const gauge in sample) peak[gauge] = Math.max(peak[gauge] ?? 0, sample[gauge]);
  }
  clearTimeout(watchdog);
  const [, middle, last] = peaks;
  const trends = Object.keys(last).map(
    (gauge) => `${gauge} ${peaks.map((peak) => Math.round(peak[gauge] / MiB)).join("/")}`,
  );
  console.log(`${name}: ${rounds} programs. Peaks by third, in MiB or descriptors: ${trends.join(", ")}`);
  for (const gauge in last) assert.ok(last[gauge] <= 1.1 * middle[gauge] + 8 * MiB, `${name}: ${gauge} grew`);
}

async function runRank() {
  const gpu = await ferry.open({ devices: 3 });
  const world = await ferry.join(gpu);
  const { rank, device, data } = world;
  const run = programRunner(ferry);
  const vote = device.alloc(Int32Array, 1);

  async function round(number) {
    const words = [40, 40, 3000, 40, 3000, 40, 40, 300_001][number % 8];
    const program = run(gpu, 2 * number + rank, { steps: 40, words });
    const message = (from) => seededBytes(8 * words + 1, 2 * number + from);
    const [out, into] = [await device.upload(message(rank)), gpu.shard(Uint8Array, 8 * words + 1)];
    await world.sendRecv(out, 1 - rank, into, 1 - rank);
    assert.ok(message(1 - rank).equals(await into.read()), `message ${number} differs`);
    for (const array of [out, into]) array.dispose();
    await program;
  }
  async function gauges() {
    // The cache has a limit of its own, which random sizes take hours to reach.
    gpu.trim();
    await gpu.idle();
    const { liveBytes, cachedBytes, stagingBytes } = gpu.stats();
    const { free, total } = device.memory();
    return { arrays: liveBytes + cachedBytes, staging: stagingBytes, device: total - free };
  }
  async function agree(wanted) {
    vote.fill(Number(wanted));
    await world.allReduce(vote, "min");
    return (await vote.read())[0] === 1;
  }
  await soak(`${data.name} ${rank} on ${gpu.backend}`, data.seconds, round, gauges, agree);
  await gpu.close();
}

const [mode, seconds = mode === "simulated" ? 600 : 180] = process.argv.slice(2);
if (mode === "simulated") {
  await soak("simulated", Number(seconds), simulatedRunner(ferry, testing), () => ({}));
} else if (mode === "ranks") {
  const start = (name, threads) =>
    ferry.spawn(2, new URL(import.meta.url), { threads, args: ["rank"], data: { name, seconds: Number(seconds) } });
  await Promise.all([start("process", false), start("thread", true)]);
} else if (mode === "rank") {
  await runRank();
} else {
  console.error("Usage: npm run soak -- ranks|simulated [SECONDS]");
  process.exitCode = 2;
}
