import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { kernel, reads, updates, writes } from "gpuferry";
import { seededBytes } from "./support/random.js";
import { openFor, targets } from "./support/targets.js";

const increment = kernel({ values: updates(Int32Array) }, ({ values }, [i]) => {
  values[i] += 1;
});
const lookUp = kernel({ at: reads(Int32Array), to: writes(Int32Array) }, ({ at, to }, [i]) => {
  to[i] = at[at[i]];
});

for (const { name, options, skip } of targets) {
  describe(name, { skip }, () => {
    test("a recording runs nothing until replayed, and then any number of times, across devices", async (t) => {
      const gpu = await openFor(t, options);
      const stops = gpu.devices.map((device) => device.alloc(Int32Array, 5));
      const lap = gpu.record(() => {
        stops.forEach((values, index) => {
          gpu.launch(increment, 5, { values });
          stops[(index + 1) % 3].set(values);
        });
      });
      assert.deepEqual(await stops[0].read(), new Int32Array(5));
      lap.replay(107);
      const midway = stops[0].read();
      stops[0].fill(-1);
      stops[1].dispose();
      lap.replay();
      lap.dispose();
      assert.throws(() => lap.replay(), { code: "DISPOSED" });
      assert.deepEqual([await midway, await stops[0].read()], [new Int32Array(5).fill(321), new Int32Array(5).fill(2)]);
      assert.equal(gpu.stats().liveBytes, 40);
    });

    test("a recorded copy of many chunks is exact", async (t) => {
      const gpu = await openFor(t, options);
      const [from, to] = [0, 1].map((index) => gpu.devices[index].alloc(Uint8Array, 21_000_001));
      const copy = gpu.record(() => to.set(from));
      for (const seed of [1, 2]) {
        const data = seededBytes(from.length, seed);
        from.write(data);
        copy.replay(seed);
        assert.ok(data.equals(await to.read()));
      }
    });

    test("a miss fails the replay that made it, and no other", async (t) => {
      const gpu = await openFor(t, options);
      const [at, to] = [0, 0].map((index) => gpu.devices[index].alloc(Int32Array, 4));
      const recording = gpu.record(() => {
        to.fill(0);
        gpu.launch(lookUp, 4, { at, to });
      });
      const results = [1, 9, 2].map((index) => {
        at.fill(index);
        recording.replay(3);
        return to.read().catch((error) => `${error.code} ${error.message.match(/at\[\d+\]/)}`);
      });
      assert.deepEqual(await Promise.all(results), [
        new Int32Array(4).fill(1),
        "OUT_OF_BOUNDS at[9]",
        new Int32Array(4).fill(2),
      ]);
    });

    test("a miss in a replay spares a fill that has nothing to do with it", async (t) => {
      const gpu = await openFor(t, options);
      const [at, to, apart] = [0, 0, 0].map((index) => gpu.devices[index].alloc(Int32Array, 4));
      at.fill(9);
      const recording = gpu.record(() => {
        gpu.launch(lookUp, 4, { at, to });
        apart.fill(3);
      });
      recording.replay();
      await assert.rejects(to.read(), { code: "OUT_OF_BOUNDS" });
      assert.deepEqual(await apart.read(), new Int32Array(4).fill(3));
    });

    test("a failed input of a replay spoils only what is computed from it", async (t) => {
      const gpu = await openFor(t, options);
      const [bad, near, far, apart] = [0, 1, 2, 0].map((index) => gpu.devices[index].alloc(Int32Array, 4));
      const recording = gpu.record(() => {
        far.set(near);
        near.set(bad);
        gpu.launch(increment, 4, { values: apart });
      });
      bad.write({ path: "/nonexistent/input" });
      recording.replay();
      assert.deepEqual(await far.read(), new Int32Array(4));
      near.fill(0);
      recording.replay(2);
      await assert.rejects(far.read(), { code: "FILE" });
      assert.deepEqual(await apart.read(), new Int32Array(4).fill(3));
    });
  });
}

test("allocating, waiting or throwing inside record leaves the runtime usable", async (t) => {
  const gpu = await openFor(t, { backend: "cpu" });
  const values = gpu.shard(Int32Array, 8, { halo: 1 });
  const other = gpu.record(() => {});
  const refused = [
    () => gpu.pinned(Int32Array, 1),
    () => values.read(),
    () => gpu.idle(),
    () => gpu.close(),
    () => gpu.record(() => {}),
    () => other.replay(),
  ];
  const recordThen = (call) => () =>
    gpu.record(() => {
      values.fill(5);
      return call();
    });
  for (const call of refused) assert.throws(recordThen(call), { code: "NOT_ALLOWED_HERE" });
  assert.throws(
    recordThen(() => JSON.parse("{")),
    SyntaxError,
  );
  assert.throws(
    recordThen(async () => {}),
    { message: /synchronous/ },
  );
  assert.throws(() => other.replay(-1), { code: "INVALID_ARGUMENT" });
  gpu.launch(increment, 8, { values });
  assert.deepEqual(await values.read(), new Int32Array(8).fill(1));
  values.dispose();
  assert.equal(gpu.stats().liveBytes, 0);
});
