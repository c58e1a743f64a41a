// A fresh process: what the first calls cost, and how long each kind of work holds the event loop. Prints JSON.
import { setTimeout as sleep } from "node:timers/promises";
import { koffi } from "../../src/base/native.js";
import { randomBytes, scratchBytes, verifyArray, verifyBytes } from "../../src/cli/measure/data.js";
import { open, type Runtime } from "../../src/index.js";
import { bind } from "../bare/driver.js";

export interface ColdReport {
  readonly openSeconds: number;
  /** Making the first context, and then the first upload of 4 KiB. */
  readonly firstSeconds: readonly [context: number, upload: number];
  readonly stalls: Record<string, number>;
  readonly stagingBytes: number;
}

const backend = process.argv[2] as Runtime["backend"];
const bytes = Number(process.argv[3]);
const stalls: Record<string, number> = {};

/** Keeps the longest gap between the ticks of a one-millisecond timer, which includes that millisecond. */
async function watch<T>(name: string, work: () => Promise<T>): Promise<T> {
  let last = performance.now();
  const timer = setInterval(() => {
    const now = performance.now();
    stalls[name] = Math.max(stalls[name] ?? 0, (now - last) / 1000);
    last = now;
  }, 1);
  const result = await work();
  await sleep(2);
  clearInterval(timer);
  return result;
}

// Loading koffi is gpuferry's cost. Starting the driver is not, and once started it stays so.
const start = performance.now();
koffi();
const loaded = performance.now();
if (backend === "cuda") bind("cuInit", "unsigned int")(0);
const started = performance.now();
const gpu = await open({ backend, devices: 2, peerAccess: false });
const openSeconds = (performance.now() - started + loaded - start) / 1000;

const beforeContext = performance.now();
gpu.devices[0].memory();
const beforeUpload = performance.now();
await gpu.devices[0].upload(new Uint8Array(4096).fill(1));
const firstSeconds = [(beforeUpload - beforeContext) / 1000, (performance.now() - beforeUpload) / 1000] as const;

const [data, output] = [randomBytes(bytes), scratchBytes(bytes).fill(0)];
const [array, twin, far] = [0, 0, 1].map((index) => gpu.devices[index].alloc(Uint8Array, bytes));
await gpu.idle();

await watch("first upload", () => array.write(data));
await watch("download", () => array.read(output));
verifyBytes(output, data);
verifyBytes(await watch("download, new array", () => array.read()), data);
await watch("staged copy", async () => {
  far.set(array);
  await far.ready();
});
await watch("long wait", async () => {
  for (let i = 0; i < (backend === "cuda" ? 100 : 2); i++) twin.set(array);
  await gpu.idle();
});
for (const copy of [far, twin]) await verifyArray(copy, data);

const report: ColdReport = { openSeconds, firstSeconds, stalls, stagingBytes: gpu.stats().stagingBytes };
console.log(JSON.stringify(report));
await gpu.close();
