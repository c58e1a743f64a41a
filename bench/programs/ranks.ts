// One of two ranks. Times each job in its plan, and rank 0 prints the seconds as JSON.
import { randomBytes, randomFloats, verifyArray } from "../../src/cli/measure/data.js";
import { inStep, medianSeconds } from "../../src/cli/measure/timing.js";
import { join, open } from "../../src/index.js";

interface Amount {
  readonly size: number;
  readonly trips: number;
}

export interface Job extends Amount {
  readonly operation: keyof typeof operations;
}

export interface RanksReport {
  readonly route: string;
  readonly seconds: number[];
}

const gpu = await open();
const world = await join(gpu);
const { device, rank } = world;
const other = 1 - rank;

/** Both ranks' data: rank 0's random numbers, and twice those. */
async function commonFloats(size: number): Promise<[Float32Array, Float32Array]> {
  const array = await device.upload(randomFloats(size / 4));
  await world.broadcast(array, 0);
  const data = await array.read();
  return [data, data.map((value) => 2 * value)];
}

const operations = {
  /** There and back. */
  async sendRecv({ size, trips }: Amount): Promise<number> {
    const message = await device.upload(randomBytes(size));
    const inbox = device.alloc(Uint8Array, size);
    const trip = () =>
      Promise.all(
        rank === 0
          ? [world.send(message, other), world.recv(inbox, other)]
          : [world.recv(inbox, other), world.send(inbox, other)],
      );
    const seconds = await medianSeconds(trip, inStep(trips));
    if (rank === 0) await verifyArray(inbox, randomBytes(size));
    return seconds;
  },

  /** There and back, each rank writing into the other's part. */
  async window({ size, trips }: Amount): Promise<number> {
    const message = await device.upload(randomBytes(size));
    const window = await world.window(Uint8Array, size);
    const theirs = window.at(other);
    async function trip() {
      if (rank === 0) theirs.set(message);
      await window.fence();
      if (rank === 1) theirs.set(window.local);
      await window.fence();
    }
    const seconds = await medianSeconds(trip, inStep(trips));
    if (rank === 0) await verifyArray(window.local, randomBytes(size));
    await window.close();
    return seconds;
  },

  async broadcast({ size, trips }: Amount): Promise<number> {
    const data = await commonFloats(size);
    const mine = await device.upload(data[rank]);
    const seconds = await medianSeconds(() => world.broadcast(mine, 1), inStep(trips));
    await verifyArray(mine, data[1]);
    return seconds;
  },

  /** Neither can start before the other has arrived, so the time is that of completion on both ranks. */
  async broadcastInTurn({ size, trips }: Amount): Promise<number> {
    const data = await commonFloats(size);
    const mine = await device.upload(data[rank]);
    async function trip() {
      await world.broadcast(mine, 1);
      await world.broadcast(mine, 0);
    }
    const seconds = await medianSeconds(trip, inStep(trips));
    await verifyArray(mine, data[1]);
    return seconds;
  },

  /** The maximum, since it comes out the same however often it is repeated. */
  async allReduce({ size, trips }: Amount): Promise<number> {
    const data = await commonFloats(size);
    const mine = await device.upload(data[rank]);
    const seconds = await medianSeconds(() => world.allReduce(mine, "max"), inStep(trips));
    await verifyArray(
      mine,
      data[0].map((value) => Math.max(value, 2 * value)),
    );
    return seconds;
  },

  async allGather({ size, trips }: Amount): Promise<number> {
    const data = await commonFloats(size);
    const [mine, whole] = [await device.upload(data[rank]), device.alloc(Float32Array, size / 2)];
    const seconds = await medianSeconds(() => world.allGather(mine, whole), inStep(trips));
    await verifyArray(whole, Buffer.concat(data.map((part) => new Uint8Array(part.buffer))));
    return seconds;
  },
};

const seconds: number[] = [];
for (const job of JSON.parse(process.argv[2]) as Job[]) seconds.push(await operations[job.operation](job));
const report: RanksReport = { route: (await world.route(other)).kind, seconds };
await world.barrier();
if (rank === 0) console.log(JSON.stringify(report));
await gpu.close();
