// Ranks that must stay in step when a call is refused, memory is short, or one of them leaves.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join as joinPath } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { join } from "gpuferry";
import { Survey } from "../../../dist/src/ranks/survey.js";
import { assertHolds, bytesOf, freeze, KiB, MiB } from "./tools.js";

async function assertInStep(world) {
  const array = world.device.alloc(Int32Array, 1);
  for (const term of [10, 100]) {
    array.fill(term);
    await world.allReduce(array, "sum");
    await assertHolds(array, Int32Array.of(term * world.size));
  }
}

/** Holds the `late` rank until the `early` one has got here. */
async function comeAfter({ rank, plan }, early, late, name) {
  const file = joinPath(plan.folder, name);
  if (rank === early) writeFileSync(file, "");
  while (rank === late && !existsSync(file)) await sleep(5);
}

export default {
  async refusedCalls({ world, rank }) {
    const array = world.device.alloc(Int32Array, 1);
    const window = await world.window(Int32Array, 4);
    const aborted = rank === 0 ? { signal: AbortSignal.abort() } : undefined;
    for (const [code, call] of [
      ["ABORTED", () => world.allReduce(array, "sum", aborted)],
      ["ABORTED", () => world.barrier(aborted)],
      ["ABORTED", () => window.fence(aborted)],
      ["ABORTED", () => world.window(Int32Array, 4, aborted)],
      ["INVALID_ARGUMENT", () => world.broadcast(array, rank === 0 ? 99 : 1)],
      ["LENGTH_MISMATCH", () => world.allGather(array, world.device.alloc(Int32Array, 1 + rank))],
      ["RANK_MISMATCH", () => (rank === 0 ? world.window(Int32Array, 4) : world.barrier())],
    ]) {
      for (const late of [0, 1]) {
        if (rank === late) await sleep(5);
        array.fill(1);
        await assert.rejects(call(), { code });
        await assertInStep(world);
      }
    }
  },

  async closeFinishesCollectives({ gpu, rank, plan }) {
    const world = await join(gpu);
    const path = joinPath(plan.folder, `sum-${rank}`);
    const array = await world.device.upload(Int32Array.of(1, 2));
    if (rank === 1) await sleep(50);
    world.allReduce(array, "sum");
    array.read({ path });
    if (rank === 1) await assert.rejects(world.barrier(), { code: "RANK_LOST" });
    await world.close();
    await gpu.idle();
    assert.deepEqual(readFileSync(path), Buffer.from(Int32Array.of(2, 4).buffer));
  },

  async closeReportsWhatItCancels({ gpu, rank, plan }) {
    const world = await join(gpu);
    const array = world.device.alloc(Int32Array, 2);
    if (rank === 0) {
      world.recv(array, 1);
      array.read({ path: joinPath(plan.folder, "never") });
    } else await assert.rejects(world.recv(array, 0), { code: "RANK_LOST" });
    await world.close();
    if (rank === 0) await assert.rejects(gpu.idle(), { code: "CLOSED", message: /recv from rank 1/ });
  },

  async smallSendArrivesOnlyIfItSaysSo({ gpu, rank }) {
    for (const isAwaited of [true, false]) {
      const world = await join(gpu);
      const array = await world.device.upload(Int32Array.of(rank + 5));
      const met = world.barrier();
      if (rank === 0) {
        await met;
        const sent = world.send(array, 1);
        await sleep(30);
        await world.close();
        await (isAwaited ? sent : assert.rejects(sent, { code: "CLOSED" }));
      } else if (isAwaited) {
        // The receive is there first, but this rank reads of the send only once the other is closing.
        world.recv(array, 0);
        freeze(200);
        await assertHolds(array, Int32Array.of(5));
      } else {
        await assert.rejects(world.recv(world.device.alloc(Int32Array, 1), 0, 1), { code: "RANK_LOST" });
        await assert.rejects(world.recv(array, 0), { code: "RANK_LOST" });
      }
      await world.close();
    }
  },

  async closeWaitsForWhatIsLent({ gpu, world: outer, rank }) {
    const world = await join(gpu);
    const array = world.device.alloc(Uint8Array, 4 * MiB);
    await (rank === 0 ? world.send(array, 1) : world.recv(array, 0));
    const met = outer.barrier();
    if (rank === 1) freeze(1500);
    else await met.then(() => world.close());
    const times = await world.device.upload(new BigInt64Array(2).fill(process.hrtime.bigint()));
    await outer.allGather(times.subarray(0, 1), times);
    const [closed, thawed] = await times.read();
    assert.ok(closed > thawed - 200_000_000n, "the owner left while the other had its memory open");
    await world.close();
  },

  async stallsInSurvey({ gpu, rank }) {
    await join(gpu);
    const { take } = Survey.prototype;
    if (rank === 1) {
      Survey.prototype.take = function (...args) {
        freeze(2000);
        return take.apply(this, args);
      };
    }
    if (rank === 1) await assert.rejects(join(gpu), { code: "RANK_LOST" });
    else await assert.rejects(join(gpu, { timeout: 1000 }), { code: "JOIN_TIMEOUT", message: /rank 1 within 1000 ms/ });
    Survey.prototype.take = take;
    await assertInStep(await join(gpu));
  },

  async waitsInTwoWorlds({ gpu, world, rank }) {
    const worlds = [world, await join(gpu)];
    const before = process.listenerCount("beforeExit");
    const array = () => world.device.alloc(Int32Array, 1);
    if (rank === 1) await sleep(500);
    await Promise.all(worlds.map((each) => (rank === 0 ? each.recv(array(), 1) : each.send(array(), 0))));
    assert.equal(process.listenerCount("beforeExit"), before);
  },

  async joinsAgain({ gpu, rank }) {
    if (rank === 0) await assert.rejects(join(gpu, { timeout: 20 }), { code: "JOIN_TIMEOUT" });
    else await sleep(1000);
    await assertInStep(await join(gpu, { timeout: 10_000 }));
  },

  async joinsAgainWhileAnotherWaits(context) {
    const { gpu, rank } = context;
    await join(gpu);
    for (const quitter of [0, 1]) {
      if (rank === quitter) await assert.rejects(join(gpu, { timeout: 300 }), { code: "JOIN_TIMEOUT" });
      await comeAfter(context, quitter, 2, `${quitter} gave up`);
      await assertInStep(await join(gpu));
    }
  },

  async joinsTwoWorldsAgain(context) {
    const { gpu, rank } = context;
    const giveUp = () => assert.rejects(join(gpu, { timeout: 20 }), { code: "JOIN_TIMEOUT" });
    if (rank === 0) await Promise.all([giveUp(), giveUp()]);
    await comeAfter(context, 0, 1, "gave up twice");
    for (const world of await Promise.all([join(gpu), join(gpu)])) await assertInStep(world);
  },

  async littlePinnedMemory({ world, rank }) {
    await assertInStep(world);
    const length = MiB + 100 * KiB + 3;
    const array = await world.device.upload(bytesOf(rank, length));
    await world.sendRecv(array, 1 - rank, array, 1 - rank);
    await assertHolds(array, bytesOf(1 - rank, length));
  },

  async noPinnedMemory({ gpu, world, rank }) {
    const array = world.device.alloc(Int32Array, 4);
    const hogs = [];
    for (let bytes = 16 * MiB; rank === 1 && bytes >= 16; ) {
      try {
        hogs.push(gpu.pinned(Uint8Array, bytes));
      } catch {
        bytes /= 2;
      }
    }
    const pass = (value) => {
      array.fill(rank === 0 ? value : 0);
      return rank === 0 ? world.send(array, 1) : world.recv(array, 0);
    };
    await assert.rejects(pass(1), { code: "OUT_OF_PINNED_MEMORY" });
    for (const hog of hogs) hog.dispose();
    await gpu.idle();
    for (const value of [2, 3]) {
      await pass(value);
      await assertHolds(array, new Int32Array(4).fill(value));
    }
  },

  async receiverExitsMidTransfer({ gpu, world, rank }) {
    const array = world.device.alloc(Uint8Array, 128 * MiB);
    await array.ready();
    if (rank === 0) return assert.rejects(world.send(array, 1), { code: "RANK_LOST" });
    world.recv(array, 0);
    while (gpu.stats().bytesByRoute.upload < 4 * MiB) await sleep(1);
    process.exit(0);
  },
};
