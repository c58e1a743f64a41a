// What every Driver must do. The same tests run on CPU devices and on the GPU.
import assert from "node:assert/strict";
import { libc, MAP_PRIVATE_ANONYMOUS, PROT_READ_WRITE } from "../dist/src/base/libc.js";
import { bufferAt } from "../dist/src/base/native.js";
import { delay, ECHO_TYPES, echo, encodeEcho, launch, mix, mixed } from "./support/driver-kernels.js";
import { assertBytes, copy, copyMany, fill, inChild, noise, Rig, replay, slice } from "./support/driver-rig.js";
import { driverSuite } from "./support/driver-suite.js";

const range = (count) => Array.from({ length: count }, (_, index) => index);
const cellsOf = (region) => range(region.bytes / 4).map((index) => slice(region, 4 * index, 4));
const wordsOf = (bytes) => range(bytes.length / 4).map((index) => bytes.readUInt32LE(4 * index));

/** Places each `[bytes, skew]` at that skew from a multiple of 16, with untouched bytes between them. */
function layOut(pieces) {
  let size = 0;
  const offsets = pieces.map(([bytes, skew]) => {
    const offset = size + skew;
    size = 16 * Math.ceil((offset + bytes + 1) / 16);
    return offset;
  });
  return { offsets, size };
}

/** Checks one copyMany of `[bytes, skew of the destination, skew of the source]`, and the bytes around each copy. */
function checkCopyMany(rig, copies, { makeTo, makeFrom, wrap = (command) => command } = {}) {
  const [to, from] = [1, 2].map((end) => layOut(copies.map((entry) => [entry[0], entry[end]])));
  const [expected, data] = [noise(to.size, 1), noise(from.size, 2)];
  const [target, source] = [makeTo?.(expected) ?? rig.upload(expected), makeFrom?.(data) ?? rig.upload(data)];
  const regions = (whole, { offsets }) => copies.map(([bytes], index) => slice(whole, offsets[index], bytes));
  rig.run(wrap(copyMany(regions(target, to), regions(source, from))));
  for (const [i, [bytes]] of copies.entries())
    data.copy(expected, to.offsets[i], from.offsets[i], from.offsets[i] + bytes);
  assertBytes(target.view ?? rig.read(target), expected);
}

function contexts(test) {
  test("describes its GPUs", ({ driver, rig }) => {
    assert.ok(driver.version.length > 0);
    for (const [ordinal, gpu] of driver.gpus.entries()) {
      assert.equal(gpu.ordinal, ordinal);
      assert.match(gpu.name, /^[ -~]+$/);
      assert.match(gpu.uuid, /^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
      assert.ok(gpu.multiprocessors >= 1);
    }
    const free = driver.freeBytes(rig.context);
    assert.ok(free > 0 && free <= rig.context.gpu.totalBytes);
  });

  test("a stamp shows only once the stream's earlier work does", ({ driver, rig }) => {
    const data = noise(2 ** 22);
    const [source, target, word] = [rig.upload(data), rig.pinned(data.length), rig.pinned(4)];
    const seen = new Int32Array(word.view.buffer).fill(0);
    driver.enqueue(rig.stream, copy(target, source));
    driver.stamp(rig.stream, word.address, 77);
    for (const deadline = Date.now() + 20_000; Atomics.load(seen, 0) !== 77; driver.advance()) {
      assert.ok(Date.now() < deadline, "the stamp never came");
    }
    assertBytes(Buffer.from(target.view), data);
  });

  test("the primary context is shared, and outlives one of its users", ({ driver, rig }) => {
    const memory = rig.device(64);
    const twin = new Rig(driver, driver.openContext(rig.context.gpu, true));
    assert.equal(driver.enablePeer(twin.context, rig.context), undefined);
    twin.run(fill(memory, 0x05050505));
    twin.release();
    driver.closeContext(twin.context);
    assertBytes(rig.read(memory), Buffer.alloc(64, 5));
  });

  test("two contexts on one GPU cannot be peers, yet a peer copy joins them", ({ driver, rig, isolated }) => {
    assert.match(driver.enablePeer(rig.context, isolated.context), /peer/);
    const data = noise(100_001);
    for (const runner of [rig, isolated]) {
      const to = isolated.device(data.length);
      runner.run(copy(to, rig.upload(data), { to: isolated.context, from: rig.context }));
      assertBytes(isolated.read(to), data);
    }
  });

  test("peer access lets a kernel reach a second GPU", ({ driver, rig, t }) => {
    if (driver.gpus.length < 2) return t.skip("one GPU only");
    const far = new Rig(driver, driver.openContext(driver.gpus[1], true));
    rig.defer(() => driver.closeContext(far.context));
    rig.defer(() => far.release());
    const refusal = driver.enablePeer(rig.context, far.context);
    if (refusal) return t.skip(refusal);
    assert.equal(driver.enablePeer(rig.context, far.context), undefined);
    checkCopyMany(rig, [[5000, 1, 2]], { makeFrom: (data) => far.upload(data) });
  });
}

function memory(test) {
  test("allocations are aligned, and bytes survive a round trip at odd offsets", ({ rig }) => {
    const data = noise(70_001);
    const [a, b] = [rig.device(data.length + 3), rig.device(data.length + 7)];
    assert.deepEqual([a.address % 256, b.address % 256], [0, 0]);
    rig.run(copy(slice(b, 7), rig.write(slice(a, 3), data)));
    assertBytes(rig.read(slice(b, 7)), data);
  });

  test("running out of either memory has its own code, and harms nothing", ({ rig }) => {
    assert.throws(() => rig.device(2 ** 50), { code: "OUT_OF_DEVICE_MEMORY" });
    assert.throws(() => rig.pinned(2 ** 50), { code: "OUT_OF_PINNED_MEMORY" });
    assertBytes(rig.read(rig.upload(noise(9))), noise(9));
  });

  function registered(rig, bytes) {
    const { driver, context } = rig;
    const host = libc().mmap(0, bytes, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
    rig.defer(() => libc().munmap(host, bytes));
    const mapping = driver.registerHost(context, host, bytes);
    rig.defer(() => driver.unregisterHost(context, mapping));
    assert.equal(mapping.host, host);
    return { address: mapping.address, bytes, view: Buffer.from(bufferAt(host, bytes)) };
  }

  const hostKinds = {
    pinned: (rig, bytes) => rig.pinned(bytes),
    "write-combined": (rig, bytes) => rig.pinned(bytes, true),
    registered,
  };
  for (const [kind, make] of Object.entries(hostKinds)) {
    test(`${kind} memory serves copies and kernels in every context`, ({ driver, rig, isolated }) => {
      const holding = (data) => {
        const host = make(rig, 4096 * Math.ceil(data.length / 4096));
        host.view.set(data);
        return { ...slice(host, 0, data.length), view: host.view.subarray(0, data.length) };
      };
      const stripes = [0, 5].map((skew) => [28 * 1024 + skew, skew, 2 * skew]);
      for (const user of [rig, isolated]) {
        const [from, middle, to] = [holding(noise(5000)), user.device(5000), holding(Buffer.alloc(5000))];
        user.run(copy(middle, from), copy(to, middle));
        assertBytes(to.view, noise(5000));
        checkCopyMany(user, stripes, { makeTo: holding });
        checkCopyMany(user, stripes, { makeFrom: holding });
        driver.adopt(user.context, from.address + 1, 4999, "pinned")();
      }
    });
  }

  test("adopt takes only what the context can use in full", ({ driver, rig, isolated }) => {
    const { address, bytes } = rig.upload(noise(4096));
    const withdraw = driver.adopt(rig.context, address + 96, bytes - 96, "device");
    assertBytes(rig.read({ address: address + 96, bytes: 4000 }), noise(4096).subarray(96));
    withdraw();
    const invalid = { code: "INVALID_ARGUMENT" };
    assert.throws(() => driver.adopt(rig.context, address + 96, bytes, "device"), invalid);
    assert.throws(() => driver.adopt(isolated.context, address, bytes, "device"), invalid);
    for (const kind of ["device", "pinned"]) assert.throws(() => driver.adopt(rig.context, 4096, 16, kind), invalid);
  });

  test("another process can open exported memory, and this one cannot", ({ driver, rig }) => {
    const shared = rig.write(rig.device(32, true), noise(32));
    const handle = driver.exportMemory(rig.context, shared.address);
    assert.equal(handle.length, 64);
    assert.throws(() => driver.importMemory(rig.context, handle), { code: "DRIVER" });
    assert.throws(() => driver.importMemory(rig.context, new Uint8Array(64)), { name: "FerryError" });
    const report = inChild(["import", driver.backend, Buffer.from(handle).toString("hex")]);
    assert.deepEqual(report, { seen: noise(16).toString("hex") });
    assertBytes(rig.read(shared), Buffer.concat([noise(16), Buffer.alloc(16, 7)]));
  });
}

function events(test) {
  test("an event that was never recorded is reached, and holds nothing up", ({ driver, rig }) => {
    const event = rig.event();
    assert.equal(driver.query(event), true);
    driver.wait(rig.stream, event);
    assertBytes(rig.read(rig.upload(noise(8))), noise(8));
  });

  test("a query follows the latest record, and timed events tell the time between them", ({ driver, rig }) => {
    const [start, end] = [rig.event(true), rig.event(true)];
    driver.record(rig.stream, start);
    driver.record(rig.stream, end);
    rig.until(end);
    driver.enqueue(rig.stream, delay);
    driver.record(rig.stream, end);
    assert.equal(driver.query(end), false);
    assert.throws(() => driver.elapsedMs(start, end), { code: "DRIVER" });
    rig.until(end);
    assert.ok(driver.elapsedMs(start, end) > 0);
  });

  test("a wait binds to the record before it, in either context", ({ driver, rig, isolated }) => {
    for (const consumer of [rig, isolated]) {
      const [cell, result] = [rig.pinned(4), consumer.device(4)];
      const [producer, idle, event] = [rig.newStream(), rig.newStream(), rig.event()];
      // Loading a kernel may wait for the whole GPU, which would hide a missing wait.
      consumer.run(fill(cell, 0), mix(result, cell, cell));
      driver.enqueue(producer, delay);
      driver.enqueue(producer, fill(cell, 10));
      driver.record(producer, event);
      driver.wait(consumer.stream, event);
      driver.record(idle, event);
      consumer.run(mix(result, cell, cell));
      assert.deepEqual(wordsOf(consumer.read(result)), [mixed(10, 10)]);
    }
  });

  test("an event cannot be recorded on a stream of another context", ({ driver, rig, isolated }) => {
    assert.throws(() => driver.record(rig.stream, isolated.event()), { code: "DRIVER" });
  });
}

function commands(test) {
  test("fill is exact at every alignment", ({ rig }) => {
    const pieces = range(16).flatMap((skew) => [...range(35).slice(1), 16_384, 70_001].map((bytes) => [bytes, skew]));
    const { offsets, size } = layOut(pieces);
    const expected = noise(size);
    const target = rig.upload(expected);
    rig.run(...pieces.map(([bytes], index) => fill(slice(target, offsets[index], bytes), 0xf3f2f1f0, 0xf7f6f5f4)));
    for (const [index, [bytes]] of pieces.entries()) {
      for (let at = offsets[index]; at < offsets[index] + bytes; at++) expected[at] = 0xf0 + (at % 8);
    }
    assertBytes(rig.read(target), expected);
  });

  test("copyMany is exact at every pair of alignments", ({ rig }) => {
    for (const lengths of [range(50).slice(1), [2047], [2049, 16_384, 16_401]]) {
      const copies = range(256).flatMap((skews) => lengths.map((bytes) => [bytes, skews % 16, skews >> 4]));
      checkCopyMany(rig, copies);
    }
  });

  test("copyMany takes any number of copies, of very different sizes", ({ rig }) => {
    for (const count of [1, 8, 9, 170, 171, 1364, 1365]) {
      const sizeOf = (index) => (index % 601 === 5 ? 3_000_001 : 1 + ((index * index * 37) % 5000));
      const copies = range(count).map((index) => [sizeOf(index), index % 16, (index * 7) % 13]);
      checkCopyMany(rig, copies);
    }
  });

  test("a launch passes every type of parameter", ({ rig }) => {
    const most = Number.MAX_SAFE_INTEGER;
    const cases = [
      [-(2 ** 31), Math.PI, 0.1, -most, 2 ** 32 - 1, most, -0],
      [2 ** 31 - 1, -0, -Infinity, -1, 0, 2 ** 32, 1e-40],
    ];
    for (const values of cases) {
      const target = rig.upload(Buffer.alloc(8 * ECHO_TYPES.length));
      rig.run(launch(echo, [target.address, ...values], { writes: [target] }));
      assertBytes(rig.read(target), encodeEcho(values, new ArrayBuffer(target.bytes)));
    }
  });

  test("a native command gets its stream's handle at once", ({ driver, rig }) => {
    const handles = [];
    const command = { kind: "native", reads: [], writes: [], run: (handle) => handles.push(handle) };
    for (const stream of [rig.stream, rig.newStream(), rig.stream]) driver.enqueue(stream, command);
    assert.equal(typeof handles[0], "bigint");
    assert.deepEqual([handles[1] === handles[0], handles[2] === handles[0]], [false, true]);
  });
}

function graphs(test) {
  test("thousands of nodes keep their order, on every replay", ({ rig }) => {
    const state = rig.upload(noise(24));
    const [cells, model] = [cellsOf(state), wordsOf(noise(24))];
    const steps = range(3000).map((index) => {
      const [step, lane] = [Math.floor(index / 3), index % 3];
      const from = 3 * (step % 2);
      const after = step === 0 ? [] : range(3).map((other) => 3 * (step - 1) + other);
      return { operands: [3 - from + lane, from + lane, from + ((lane + 1) % 3)], after };
    });
    const command = (operands) => mix(...operands.map((index) => cells[index]));
    const graph = rig.graph(
      steps.map(({ operands, after }) => ({ context: rig.context, command: command(operands), after })),
    );
    rig.run(replay(graph), replay(graph), replay(rig.graph([])));
    for (const [to, a, b] of [...steps, ...steps].map((step) => step.operands)) model[to] = mixed(model[a], model[b]);
    assert.deepEqual(wordsOf(rig.read(state)), model);
  });

  test("a graph spans contexts, and replays on a stream of either", ({ rig, isolated }) => {
    const [source, back, stage, result] = [rig.device(4), rig.device(4), rig.pinned(4, true), rig.pinned(4)];
    const [landed, computed] = cellsOf(isolated.device(8));
    const chain = [
      [rig, delay],
      [rig, copy(stage, source)],
      [isolated, copy(landed, stage)],
      [isolated, mix(computed, landed, landed)],
      [isolated, copy(back, computed, { to: rig.context, from: isolated.context })],
      [rig, fill(source, 0)],
      [rig, copyMany([result], [back])],
    ];
    const after = (index) => (index === 0 ? [] : [index - 1, index - 1]);
    const graph = rig.graph(chain.map(([{ context }, command], index) => ({ context, command, after: after(index) })));
    for (const [value, runner] of [rig, isolated, rig].entries()) {
      rig.run(fill(source, value + 1));
      runner.run(replay(graph));
      assert.deepEqual(wordsOf(result.view), [mixed(value + 1, value + 1)]);
    }
  });

  test("a graph keeps its own table of copies, however long", ({ rig }) => {
    const wrap = (command) => {
      const graph = rig.graph([{ context: rig.context, command, after: [] }]);
      checkCopyMany(rig, [[100, 3, 4]]);
      return replay(graph);
    };
    const copies = range(3000).map((index) => [1 + (index % 300), index % 16, index % 5]);
    checkCopyMany(rig, copies, { wrap });
  });
}

for (const backend of ["cpu", "cuda"]) {
  driverSuite(backend, "conformance", (test) => {
    for (const group of [contexts, memory, events, commands, graphs]) group(test);
  });
}
