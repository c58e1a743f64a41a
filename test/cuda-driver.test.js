// What only the CUDA driver does. driver.test.js has what it shares with CPU devices.
import assert from "node:assert/strict";
import { koffi } from "../dist/src/base/native.js";
import { GiB, KiB } from "../dist/src/base/text.js";
import { CudaContext } from "../dist/src/driver/cuda/context.js";
import { cu, out, wideOut } from "../dist/src/driver/cuda/library.js";
import { launch, mix, mixed, mixImage, ptx, shapeImage } from "./support/driver-kernels.js";
import { assertBytes, copy, copyMany, fill, inChild, noise, Rig, replay, slice } from "./support/driver-rig.js";
import { driverSuite } from "./support/driver-suite.js";

driverSuite("cuda", "particulars", (test) => {
  test("calls are right whichever context another library leaves current", ({ driver, rig, isolated }) => {
    const [cell, result, event, other] = [rig.device(4), rig.pinned(4), rig.event(), rig.newStream()];
    for (const [value, foreign] of [0, isolated.context.handle].entries()) {
      const unloaded = { ...mixImage, code: () => `${mixImage.code()} // ${value}` };
      const calls = [
        () => driver.enqueue(rig.stream, fill(cell, value)),
        () => driver.enqueue(rig.stream, { ...mix(cell, cell, cell), image: unloaded, sharedMemory: 16 }),
        () => driver.record(rig.stream, event),
        () => driver.wait(other, event),
        () => driver.enqueue(other, copy(result, cell)),
        () => driver.record(other, event),
        () => rig.until(event),
      ];
      for (const call of calls) {
        assert.equal(cu().cuCtxSetCurrent(foreign), 0);
        call();
      }
      assert.equal(result.view.readUInt32LE(), mixed(value, value));
    }
  });

  test("a launch gets its shape, and more than 48 KiB of shared memory", ({ rig }) => {
    const target = rig.pinned(28);
    const sharedMemory = (rig.context.gpu.architecture >= 70 ? 64 : 48) * KiB;
    const shaped = (shape) => launch(shapeImage, [target.address], { writes: [target], ...shape });
    const command = shaped({ grid: [2, 3, 4], block: [5, 6, 7], sharedMemory });
    const graph = rig.graph([{ context: rig.context, command, after: [] }]);
    for (const form of [replay(graph), command]) {
      rig.run(fill(target, 0), form);
      assert.deepEqual([...new Uint32Array(target.view.buffer)], [2, 3, 4, 5, 6, 7, sharedMemory]);
    }
    assert.throws(() => rig.run(shaped({ sharedMemory: GiB })), { code: "INVALID_ARGUMENT", message: /1 GiB/ });
    assert.throws(() => rig.run(shaped({ block: [2048, 1, 1] })), { code: "INVALID_ARGUMENT", message: /2048/ });
  });

  test("code that does not load says why", ({ rig }) => {
    const refuses = (change, expected) =>
      assert.throws(() => rig.run(launch({ ...mixImage, ...change }, [0, 0, 0])), expected);
    refuses({ code: () => ptx(".entry mix() { frobnicate; }") }, { code: "KERNEL_COMPILE", message: /frobnicate/ });
    refuses({ code: () => noise(100) }, { code: "KERNEL_COMPILE" });
    refuses({ entry: "absent" }, { code: "KERNEL_COMPILE", message: /absent/ });
    if (cu().cuFuncGetParamInfo) refuses({ parameters: ["u64", "u64", "f32"] }, { code: "SIGNATURE_MISMATCH" });
  });

  test("equal code is loaded once", ({ rig }) => {
    const { modules } = rig.context;
    const asBytes = { ...mixImage, code: () => new TextEncoder().encode(mixImage.code()) };
    assert.equal(modules.functionOf(asBytes), modules.functionOf({ ...mixImage }));
  });

  test("the built-in kernels for old drivers and GPUs work too", ({ driver, rig }) => {
    const old = new Rig(driver, new CudaContext(rig.context.gpu, true, 12000));
    rig.defer(() => old.context.close());
    rig.defer(() => old.release());
    const data = noise(400 * 33);
    const [from, to] = [old.upload(data), slice(old.device(data.length + 1), 1)];
    const pieces = (region) => Array.from({ length: 400 }, (_, index) => slice(region, 33 * index, 33));
    old.run(copyMany(pieces(to), pieces(from)));
    assertBytes(old.read(to), data);
  });

  test("adopt takes memory from a stream-ordered pool, which no context owns", ({ driver, rig }) => {
    const allocateAsync = koffi().load("libcuda.so.1").func("int cuMemAllocAsync(void *, size_t, uintptr_t)");
    const run = (stream) => assert.equal(allocateAsync(out, 4096, stream), 0);
    driver.enqueue(rig.stream, { kind: "native", reads: [], writes: [], run });
    const pooled = { address: wideOut(), bytes: 4096 };
    rig.defer(() => driver.free(rig.context, pooled.address));
    driver.adopt(rig.context, pooled.address, pooled.bytes, "device")();
    assertBytes(rig.read(rig.write(pooled, noise(4096))), noise(4096));
  });

  test("adopt tells device memory from pinned", ({ driver, rig }) => {
    const invalid = { code: "INVALID_ARGUMENT" };
    assert.throws(() => driver.adopt(rig.context, rig.device(16).address, 16, "pinned"), invalid);
    assert.throws(() => driver.adopt(rig.context, rig.pinned(16).address, 16, "device"), invalid);
  });

  test("fills and copies are exact past 4 GiB", ({ driver, rig, t }) => {
    if (driver.freeBytes(rig.context) < 9 * GiB) return t.skip("needs 9 GiB of free device memory");
    const [a, b] = [rig.device(4 * GiB + 64), rig.device(4 * GiB + 64)];
    const ends = (region) => Buffer.concat([0, 4 * GiB + 32].map((at) => rig.read(slice(region, at, 32))));
    const expected = Buffer.alloc(64, 1).fill(2, 3, 59);
    rig.run(fill(a, 0x01010101), fill(slice(a, 3, a.bytes - 8), 0x02020202));
    const thirds = (region) =>
      [0, 1.5 * GiB, 3 * GiB].map((at) => slice(region, at, Math.min(1.5 * GiB, a.bytes - at)));
    const graph = rig.graph([{ context: rig.context, command: copy(b, a), after: [] }]);
    for (const command of [copy(b, a), replay(graph), copyMany(thirds(b), thirds(a))]) {
      rig.run(fill(b, 0), command);
      assertBytes(ends(b), expected);
    }
  });

  test("an illegal address loses the device, and everything can still be given back", () => {
    const { first, later } = inChild(["crash", "cuda"]);
    for (const error of [first, ...later]) {
      assert.equal(error.code, "DEVICE_LOST");
      assert.match(error.message, /CUDA_ERROR_ILLEGAL_ADDRESS.*restart the process/);
    }
  });

  test("hiding every GPU gives NO_GPU", () => {
    assert.equal(inChild(["open", "cuda"], { CUDA_VISIBLE_DEVICES: "" }).code, "NO_GPU");
  });
});
