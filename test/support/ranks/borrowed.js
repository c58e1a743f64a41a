// Two ranks that use each other's memory, on a machine whose device 2 reaches device 0 and not device 1.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { kernel, reads, writes } from "gpuferry";
import { assertHolds } from "./tools.js";

const LENGTH = 8;
const counting = (from) => Int32Array.from({ length: LENGTH }, (_, index) => from + index);
const halves = (array) => [array.subarray(0, LENGTH / 2), array.subarray(LENGTH / 2)];

const copyKernel = kernel({ to: writes(Int32Array), from: reads(Int32Array) }, ({ to, from }, [i]) => {
  to[i] = from[i];
});

const WAYS = {
  set: (_, to, from) => to.set(from),
  launch: (gpu, to, from) => gpu.launch(copyKernel, LENGTH, { to, from }),
  recording: (gpu, to, from) => gpu.record(() => to.set(from)).replay(),
  // In the midst of copies between the same two devices that can go directly.
  copyAll(gpu, to, from) {
    const [first, last] = halves(to.device.alloc(Int32Array, LENGTH));
    const plain = from.device.alloc(Int32Array, LENGTH / 2);
    plain.fill(0);
    gpu.copyAll([first, ...halves(to), last], [plain, ...halves(from), plain]);
  },
};

export default {
  async "a third device writes and reads a window"({ gpu, world, rank }) {
    const window = await world.window(Int32Array, LENGTH);
    assert.notEqual(window.route.kind, "shared-memory");
    for (const [index, [name, copy]] of Object.entries(WAYS).entries()) {
      const values = counting(100 * index + 1);
      if (rank === 0) copy(gpu, window.at(1), await gpu.devices[2].upload(values));
      await window.fence();
      const back = gpu.devices[rank === 0 ? 2 : 1].alloc(Int32Array, LENGTH);
      copy(gpu, back, window.at(1));
      await assertHolds(back, values, `after ${name}, the array`);
      await window.fence();
    }
    await window.close();
  },

  async "a stream by hand reaches a window only within the world's device"({ gpu, world, rank }) {
    const window = await world.window(Int32Array, LENGTH);
    if (rank === 0) {
      const theirs = window.at(1);
      const [near, far] = await Promise.all([0, 2].map((device) => gpu.devices[device].upload(counting(1))));
      const byHand = (use) => gpu.manual({ reads: [near, far], writes: [theirs] }, ({ stream }) => use(stream));
      for (const use of [
        (stream) => stream(2).copy(theirs, far),
        (stream) => stream(0).copy(theirs, far),
        (stream) => stream(2).copy(theirs, near),
        (stream) => stream(2).native(() => {}, { writes: [theirs] }),
      ]) {
        await assert.rejects(byHand(use), { message: /Only the device that opened/ });
        theirs.fill(0);
      }
      await byHand((stream) => stream(0).copy(theirs, near));
    }
    await window.fence();
    await assertHolds(window.at(1), counting(1));
    await window.close();
  },

  async "attach refuses a broken path, and stages around one"({ gpu, world, rank }) {
    const text = world.device.alloc(Uint8Array, 2048);
    const array = await world.device.upload(counting(1), { shared: true });
    await text.write(Buffer.from(JSON.stringify(await array.share()).padEnd(text.length)));
    await world.broadcast(text, 1);
    if (rank === 0) {
      const token = Buffer.from(await text.read()).toString();
      await assert.rejects(gpu.attach(token, { device: 2 }), { code: "TRANSPORT", message: /no peer path.*device 1/ });
      const theirs = await gpu.attach(token, { device: 0 });
      await assertHolds(theirs, counting(1));
      theirs.set(await gpu.devices[2].upload(counting(50)));
      await theirs.ready();
    }
    await world.barrier();
    if (rank === 1) await assertHolds(array, counting(50));
  },

  async "both ranks agree on whether an aborted send arrived"({ world, rank }) {
    const array = await world.device.upload(Int32Array.of(rank));
    const controller = new AbortController();
    if (rank === 1) await sleep(60);
    const call = rank === 0 ? world.send(array, 1, 0, { signal: controller.signal }) : world.recv(array, 0);
    if (rank === 0) {
      await sleep(20);
      // The receive is made meanwhile, and this rank does not hear of it before the abort.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
      controller.abort();
    }
    const outcome = await call.then(
      () => "arrived",
      ({ code }) => code,
    );
    if (outcome !== "arrived") {
      assert.equal(outcome, "ABORTED");
      array.fill(rank === 0 ? 7 : 1);
      await (rank === 0 ? world.send(array, 1) : world.recv(array, 0));
    }
    const held = world.device.alloc(Int32Array, 2);
    await world.allGather(array, held);
    const [sent, received] = await held.read();
    assert.equal(received, sent);
  },
};
