import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { kernel, reads, writes } from "gpuferry";
import { runProgram } from "./support/program.js";
import { noGpu, openFor, targets } from "./support/targets.js";

const example = readFileSync(new URL("../dist/examples/staged-by-hand.js", import.meta.url), "utf8");
const siteOf = (call) => `program.mjs:${example.split("\n").findIndex((line) => line.includes(call)) + 1}:\\d+`;

const REMOVALS = [
  ["consumer.wait(filled[slot]);", "producer.copy", "consumer.copy", `${siteOf("producer.record")} .*not waited for`],
  ["producer.record(filled[slot]);", "producer.copy", "consumer.copy", `${siteOf("consumer.wait")} was never recorded`],
  ["producer.wait(drained[slot]);", "consumer.copy", "producer.copy", `${siteOf("consumer.record")} .*not waited for`],
  [
    "consumer.record(drained[slot]);",
    "consumer.copy",
    "producer.copy",
    `${siteOf("producer.wait")} was never recorded`,
  ],
];

for (const [backend, skip] of [
  ["cpu", false],
  ["cuda", noGpu],
]) {
  describe(`the staged copy by hand, on ${backend}`, { skip }, () => {
    const variables = { GPUFERRY_BACKEND: backend, GPUFERRY_CHECK: "1" };

    test("is clean and exact", (t) => {
      const { status, stdout, stderr } = runProgram(t, example, variables);
      assert.equal(status, 0, stderr);
      const length = Number(/(\d+) elements are exact/.exec(stdout)[1]);
      assert.equal(length % 2, 1, "an odd length is no multiple of the chunk");
    });

    for (const [removed, first, second, fix] of REMOVALS) {
      test(`races without ${removed}`, (t) => {
        assert.ok(example.includes(removed));
        const { status, stderr } = runProgram(t, example.replace(removed, ""), variables);
        assert.equal(status, 1);
        assert.match(stderr, /code: 'RACE'/);
        assert.match(stderr, /bytes 0 to 1048576 of .*stage 0/);
        assert.match(stderr, new RegExp(`first: .*${siteOf(first)}\n +second: .*${siteOf(second)}\n +fix: .*${fix}`));
      });
    }
  });
}

const copyKernel = kernel({ from: reads(Uint8Array), to: writes(Uint8Array) }, ({ from, to }, [i]) => {
  to[i] = from[i];
});

for (const { name, options, skip } of targets.filter((target) => !target.options.isolate)) {
  describe(`the checker, on ${name}`, { skip }, () => {
    /** Runs a block with two streams, an event, and three arrays of 100 bytes. */
    async function byHand(t, queue, check = true) {
      const gpu = await openFor(t, { ...options, check });
      const [device] = gpu.devices;
      const [a, b, c] = ["a", "b", "c"].map((label) => device.alloc(Uint8Array, 100, { label }));
      await gpu.manual({ writes: [a, b, c] }, ({ stream, event }) => {
        queue({ one: stream(device), two: stream(device), done: event(device), a, b, c });
      });
    }
    const race = (message) => ({ code: "RACE", message });

    test("names just the bytes that both operations touch", async (t) => {
      const queue = ({ one, two, a, b, c }) => {
        one.copy(b.subarray(10, 50), a.subarray(0, 40));
        two.copy(c.subarray(0, 30), b.subarray(49, 79));
      };
      await assert.rejects(byHand(t, queue), race(/bytes 49 to 50 of "?b[\s\S]*written by copy[\s\S]*read by copy/));
      await byHand(t, queue, false);
    });

    test("lets streams share reads and write side by side", async (t) => {
      await byHand(t, ({ one, two, a, b }) => {
        one.copy(b.subarray(0, 50), a.subarray(0, 50));
        two.copy(b.subarray(50), a.subarray(0, 50));
      });
    });

    test("tells an event that was recorded too early", async (t) => {
      const queue = ({ one, two, done, a, b, c }) => {
        one.record(done);
        one.copy(b, a);
        two.wait(done);
        two.copy(c, b);
      };
      await assert.rejects(byHand(t, queue), race(/recorded too early at .*check\.test\.js/));
    });

    test("tells a wait that came before its record", async (t) => {
      const queue = ({ one, two, done, a, b, c }) => {
        two.wait(done);
        one.copy(b, a);
        one.record(done);
        two.copy(c, b);
      };
      await assert.rejects(byHand(t, queue), race(/was made before the record/));
    });

    test("sees what kernels and native calls touch", async (t) => {
      const queue = ({ one, two, a, b }) => {
        one.launch(copyKernel, 100, { from: a, to: b });
        two.native(() => assert.fail("a racing call must not run"), { writes: [a] });
      };
      await assert.rejects(byHand(t, queue), race(/read by [\s\S]*written by native[\s\S]*Record an event on/));
    });

    test("catches a JavaScript array that changes before its write has settled", async (t) => {
      const gpu = await openFor(t, { ...options, check: true });
      for (const length of [16, 2 ** 21]) {
        const array = gpu.devices[0].alloc(Uint8Array, length);
        const source = new Uint8Array(length);
        const written = array.write(source);
        source[length - 1] = 1;
        await assert.rejects(written, { code: "BORROW_CHANGED", message: /check\.test\.js/ });
        await array.write(source);
        source[0] = 2;
        assert.equal((await array.read())[0], 0);
        const read = array.read(source);
        source[0] = 3;
        await assert.rejects(read, { code: "BORROW_CHANGED" });
      }
    });

    test("does not blame the caller for what un-awaited calls do to one JavaScript array", async (t) => {
      const gpu = await openFor(t, { ...options, check: true });
      const [a, b] = gpu.devices.map((device) => device.alloc(Uint8Array, 64));
      const buffer = new Uint8Array(64).fill(1);
      a.fill(7);
      await Promise.all([b.write(buffer), a.read(buffer), b.write(buffer)]);
      assert.deepEqual(await b.read(), new Uint8Array(64).fill(7));
    });

    test("catches the pointer of a disposed array", async (t) => {
      const gpu = await openFor(t, { ...options, check: true });
      const array = gpu.devices[0].alloc(Uint8Array, 64);
      const { pointer } = array;
      array.dispose();
      assert.throws(() => gpu.devices[0].wrap(pointer, Uint8Array, 64), { code: "USE_AFTER_FREE" });
    });
  });
}
