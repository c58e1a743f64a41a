import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { runProgram } from "./support/program.js";
import { randomSource, seededBytes } from "./support/random.js";
import { openFor, targets } from "./support/targets.js";

const MiB = 2 ** 20;

for (const { name, options, skip } of targets) {
  describe(name, { skip }, () => {
    test("a loop that never awaits keeps its queue and its staging memory bounded", async (t) => {
      const gpu = await openFor(t, { ...options, stagingBytes: MiB });
      const [a, b] = gpu.devices.map((device) => device.alloc(Uint32Array, 1));
      const results = new Uint32Array(8000);
      let mostPending = 0;
      for (let turn = 0; turn < results.length; turn++) {
        a.write(Uint32Array.of(turn));
        b.set(a);
        b.read(results.subarray(turn, turn + 1));
        mostPending = Math.max(mostPending, gpu.stats().pending);
      }
      const data = seededBytes(20 * MiB);
      assert.ok(data.equals(await (await gpu.scatter(data)).read()));
      await gpu.idle();
      assert.deepEqual(
        results,
        results.map((_, turn) => turn),
      );
      assert.ok(mostPending < 8200, `${mostPending} operations were pending`);
      assert.ok(gpu.stats().stagingBytes <= MiB);
    });

    test("brief transfers are exact when more are in flight than their scratch memory holds", async (t) => {
      const gpu = await openFor(t, { ...options, stagingBytes: 32 * MiB });
      const [count, size] = [150, 50_001];
      const data = seededBytes(count * size);
      const result = Buffer.alloc(data.length);
      const [a, b] = gpu.devices.map((device) => device.alloc(Uint8Array, data.length));
      for (let round = 0; round < 3; round++) {
        result.fill(round);
        for (let begin = 0; begin < data.length; begin += size) {
          const [onA, onB] = [a, b].map((array) => array.subarray(begin, begin + size));
          onA.write(data.subarray(begin, begin + size));
          onB.set(onA);
          onB.read(result.subarray(begin, begin + size));
        }
        await gpu.idle();
        assert.ok(result.equals(data));
        data.reverse();
      }
      assert.ok(gpu.stats().stagingBytes <= 32 * MiB);
    });

    test("thousands of views of one array keep their order, whichever comes first", async (t) => {
      const gpu = await openFor(t, options);
      const random = randomSource(7);
      const model = new Uint32Array(6000);
      const array = gpu.devices[0].alloc(Uint32Array, model.length);
      for (let step = 1; step <= 4000; step++) {
        const length = step % 1000 === 0 ? 2500 : 1 + random.below(3);
        const [to, from] = [random.below(model.length - length), random.below(model.length - length)];
        if (step % 2 === 1) {
          array.subarray(to, to + length).fill(step);
          model.fill(step, to, to + length);
        } else {
          array.subarray(to, to + length).set(array.subarray(from, from + length));
          model.copyWithin(to, from, from + length);
        }
      }
      assert.deepEqual(await array.read(), model);
    });

    test("views that do not overlap need no wait, nor does a chain of small work", async (t) => {
      const gpu = await openFor(t, options);
      const [array, pinned] = [gpu.devices[0].alloc(Uint8Array, 4 * MiB), gpu.pinned(Uint8Array, 4 * MiB)];
      const waitsFor = async (work) => {
        await gpu.idle();
        const before = gpu.stats().waits;
        work();
        await gpu.idle();
        return gpu.stats().waits - before;
      };
      const inAndOut = (split) => () => {
        array.subarray(0, 2 * MiB).set(pinned.subarray(0, 2 * MiB));
        pinned.subarray(2 * MiB, split + 2 * MiB).set(array.subarray(split, 2 * split));
      };
      assert.equal(await waitsFor(inAndOut(2 * MiB)), 0);
      assert.equal(await waitsFor(inAndOut(2 * MiB - 1)), 1);
      const [first, second] = [array.subarray(0, 100), array.subarray(100, 200)];
      const chain = () => {
        first.fill(1);
        second.set(first);
        pinned.subarray(0, 100).set(second);
      };
      assert.equal(await waitsFor(chain), 0);
    });

    test("stats count bytes by route", async (t) => {
      const gpu = await openFor(t, options);
      const [a, b, twin] = [0, 1, 0].map((index) => gpu.devices[index].alloc(Uint8Array, 1000));
      await a.write(new Uint8Array(1000));
      twin.subarray(0, 10).set(a.subarray(0, 10));
      b.subarray(0, 200).set(a.subarray(0, 200));
      await Promise.all([b.subarray(0, 3).read(), gpu.pinned(Uint8Array, 40).read()]);
      const expected = { local: 10, peer: 0, staged: 0, upload: 1000, download: 3, host: 40 };
      expected[(await gpu.route(0, 1)).kind] += 200;
      assert.deepEqual(gpu.stats().bytesByRoute, expected);
      assert.equal(gpu.stats().liveBytes, 3040);
    });
  });
}

test("a loop of awaited calls lets timers run, even if each is over at once", async (t) => {
  const gpu = await openFor(t, { backend: "cpu" });
  const [array, pinned] = [gpu.devices[0].alloc(Uint8Array, 8), gpu.pinned(Uint8Array, 8)];
  for (const call of [() => array.read(), () => array.ready(), () => pinned.read(), () => gpu.idle()]) {
    let fired = false;
    setTimeout(() => {
      fired = true;
    }, 1);
    for (let turn = 0; turn < 1e6 && !fired; turn++) await call();
    assert.ok(fired, String(call));
  }
});

test("a loop that never awaits does not keep JavaScript arrays without end", async (t) => {
  const gpu = await openFor(t, { backend: "cpu" });
  const array = gpu.pinned(Uint8Array, 64 * MiB);
  const data = new Uint8Array(array.length);
  for (let turn = 0; turn < 70; turn++) array.write(data);
  assert.ok(gpu.stats().pending <= 66);
});

test("the garbage collector frees arrays and recordings, but not what a view or a recording still uses", (t) => {
  const source = `
    import { setTimeout as sleep } from "node:timers/promises";
    import { open } from "gpuferry";
    const gpu = await open();
    const alloc = (bytes) => gpu.devices[0].alloc(Uint8Array, bytes);
    const record = (array) => gpu.record(() => array.fill(1));
    const kept = (() => { alloc(1000); record(alloc(2000)); return [alloc(30).subarray(1), record(alloc(4))]; })();
    await gpu.idle();
    for (let round = 0; round < 100 && gpu.stats().liveBytes > 34; round++) await sleep(1, gc());
    kept[1].replay();
    console.log(gpu.stats().liveBytes, (await kept[0].read()).length);`;
  const { stdout, stderr } = runProgram(t, source, { NODE_OPTIONS: "--expose-gc" });
  assert.equal(stdout, "34 29\n", stderr);
});
