import assert from "node:assert/strict";
import { test } from "node:test";
import { kernel, updates } from "gpuferry";
import { simulate } from "gpuferry/testing";
import { bufferAt } from "../dist/src/base/native.js";
import { openCpu } from "../dist/src/driver/cpu/driver.js";
import { runProgram } from "./support/program.js";

const MiB = 2 ** 20;
const pattern = (length) => Uint8Array.from({ length }, (_, i) => 1 + (i % 251));
const increment = kernel({ data: updates(Uint8Array) }, ({ data }, [i]) => {
  data[i] += 1;
});

async function simulateFor(t, options) {
  const gpu = await simulate({ seed: 1, ...options });
  t.after(() => gpu.close());
  return gpu;
}

/** Checks a copy between two devices, and returns the route that it took. */
async function routeOfCopy(gpu, from, to, length = 5003) {
  const target = gpu.devices[to].alloc(Uint8Array, length);
  target.set(await gpu.devices[from].upload(pattern(length)));
  assert.deepEqual(await target.read(), pattern(length));
  return gpu.route(from, to);
}

/** The pieces in which two unordered launches run, and the turn in which each is reported done. */
function scheduleOf(seed, pauseMs = 0) {
  const driver = openCpu({ devices: 1, seed });
  const context = driver.openContext(driver.gpus[0], true);
  const log = [];
  const events = ["a", "b"].map((name) => {
    const [stream, event] = [driver.createStream(context, 0, name), driver.createEvent(context, false)];
    const run = (begin, end) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pauseMs);
      log.push(`${name} ${begin}-${end}`);
    };
    const image = { entry: name, host: () => ({ items: 100, run }) };
    driver.enqueue(stream, { kind: "launch", image, values: [], reads: [], writes: [] });
    driver.record(stream, event);
    return event;
  });
  while (!events.every((event) => driver.query(event))) {
    log.push("turn");
    driver.advance();
  }
  log.push(`garbage ${new Uint8Array(bufferAt(driver.allocate(context, 1, false), 1))[0]}`);
  driver.close();
  return log.join();
}

test("a schedule depends on its seed, and not on the clock", () => {
  for (let seed = 0; seed < 5; seed++) assert.equal(scheduleOf(seed, 2), scheduleOf(seed));
});

test("seeds run streams in either order, in pieces, interleaved and late, on memory that holds garbage", () => {
  const schedules = Array.from({ length: 300 }, (_, seed) => scheduleOf(seed));
  for (const kind of [
    /a 0-100.*b 0-100/,
    /b 0-100.*a 0-100/,
    /a \d.*b \d.*a \d/,
    /a [1-9]\d*-100.*a 0-/,
    /\d,turn,garbage/,
  ]) {
    assert.ok(
      schedules.some((schedule) => kind.test(schedule)),
      `${kind}`,
    );
  }
  assert.ok(schedules.every((schedule) => !schedule.endsWith("garbage 0")));
});

test("new arrays still hold zeros, and the checker is on", async (t) => {
  const gpu = await simulateFor(t, { devices: 1, seed: 77 });
  assert.deepEqual([gpu.backend, gpu.devices.length, gpu.seed], ["cpu", 1, 77]);
  const [a, b] = [0, 1].map(() => gpu.devices[0].alloc(Uint8Array, 9));
  assert.deepEqual(await a.read(), new Uint8Array(9));
  const block = gpu.manual({ writes: [a, b] }, ({ stream }) => {
    stream(gpu.devices[0]).copy(a, b);
    stream(gpu.devices[0]).copy(b, a);
  });
  await assert.rejects(block, { code: "RACE" });
});

test("routes follow the peer-access matrix", async (t) => {
  const matrix = [
    [true, true, false],
    [false, true, true],
    [false, true, true],
  ];
  for (const peerAccess of [true, false, matrix]) {
    const gpu = await simulateFor(t, { devices: 3, peerAccess });
    for (const [from, to] of [
      [0, 1],
      [1, 0],
      [0, 2],
      [1, 2],
    ]) {
      const direct = peerAccess === matrix ? matrix[from][to] : peerAccess;
      assert.equal((await routeOfCopy(gpu, from, to)).kind, direct ? "peer" : "staged");
    }
  }
});

test("a broken peer path affects just its direction and its mechanism", async (t) => {
  const blamed = {
    copy: /by the copy engine arrived/,
    kernel: /sent by a kernel arrived/,
    both: /engine and by a kernel/,
  };
  for (const [by, reason] of Object.entries(blamed)) {
    for (const delivers of ["zeros", "garbage"]) {
      const gpu = await simulateFor(t, { devices: 2, faults: { brokenPeers: [{ from: 1, to: 0, by, delivers }] } });
      assert.equal((await routeOfCopy(gpu, 0, 1)).kind, "peer");
      assert.match((await routeOfCopy(gpu, 1, 0)).reason, reason);
    }
  }
});

test("a device's peers can be capped", async (t) => {
  const gpu = await simulateFor(t, { devices: 3, faults: { maxPeers: 1 } });
  assert.equal((await routeOfCopy(gpu, 0, 1)).kind, "peer");
  assert.match((await routeOfCopy(gpu, 0, 2)).reason, /711/);
});

test("memory can be limited, and absurd sizes are refused without a limit", async (t) => {
  const limited = await simulateFor(t, { devices: 2, faults: { deviceMemory: 16 * MiB, pinnedMemory: 4 * MiB } });
  assert.equal(limited.devices[1].memory().total, 16 * MiB);
  for (const [gpu, bytes] of [
    [limited, 17 * MiB],
    [await simulateFor(t, { devices: 2 }), 2 ** 46],
  ]) {
    assert.throws(() => gpu.devices[0].alloc(Uint8Array, bytes), { code: "OUT_OF_DEVICE_MEMORY" });
    assert.throws(() => gpu.pinned(Uint8Array, bytes), { code: "OUT_OF_PINNED_MEMORY" });
    await routeOfCopy(gpu, 0, 1);
  }
});

test("an illegal address strikes at the chosen launch, for good", async (t) => {
  const gpu = await simulateFor(t, { devices: 2, faults: { illegalAddress: { launch: 2 } } });
  const data = gpu.devices[0].alloc(Uint8Array, 2);
  gpu.launch(increment, 2, { data });
  assert.deepEqual([...(await data.read())], [1, 1]);
  gpu.launch(increment, 2, { data });
  await assert.rejects(data.read(), { code: "DEVICE_LOST" });
  assert.throws(() => gpu.devices[1].alloc(Uint8Array, 1), { code: "DEVICE_LOST" });
});

test("wrong options are refused by name", async () => {
  await assert.rejects(simulate(), { code: "INVALID_ARGUMENT", message: /devices/ });
  const broken = (peer) => ({ faults: { brokenPeers: [peer] } });
  const cases = [
    [{ devices: 0 }, /devices/],
    [{ devices: [0, 1] }, /devices/],
    [{ seed: 1.5 }, /seed/],
    [{ check: false }, /check/],
    [{ peerAccess: [[true, true]] }, /2 lists of 2/],
    [
      {
        peerAccess: [
          [1, 0],
          [0, 1],
        ],
      },
      /booleans/,
    ],
    [{ faults: { pinned: 1 } }, /pinnedMemory/],
    [{ faults: { deviceMemory: -1 } }, /deviceMemory/],
    [{ faults: { illegalAddress: { launch: 0 } } }, /from 1/],
    [broken({ from: 0, to: 2 }), /0 to 1/],
    [broken({ from: 0, to: 1, by: "dma" }), /kernel/],
    [broken(null), /broken peer/],
  ];
  for (const [options, message] of cases) {
    await assert.rejects(simulate({ devices: 2, ...options }), { code: "INVALID_ARGUMENT", message });
  }
});

test("a failing test prints its seed, and the variable gives it again", (t) => {
  const source = `
    import { test } from "node:test";
    import { simulate } from "gpuferry/testing";
    test("mine", async () => {
      const gpu = await simulate({ devices: 1 });
      console.log("my seed is", gpu.seed);
      if (process.env.FAIL) throw new Error("wrong result");
    });`;
  const failed = runProgram(t, source, { FAIL: "1", GPUFERRY_SEED: "" });
  const [, seed] = /GPUFERRY_SEED=(\d+)/.exec(failed.stderr);
  const passed = runProgram(t, source, { GPUFERRY_SEED: ` ${seed} ` });
  for (const { stdout } of [failed, passed]) assert.match(stdout, new RegExp(`my seed is ${seed}\n`));
  assert.equal(passed.stderr, "");
  assert.match(runProgram(t, source, { GPUFERRY_SEED: "abc" }).stdout, /GPUFERRY_SEED must be a whole number/);
});
