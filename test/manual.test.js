import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { kernel, reads, updates } from "gpuferry";
import { simulate } from "gpuferry/testing";
import koffi from "koffi";
import { findLibrary } from "../dist/src/base/libraries.js";
import { noGpu, openFor, targets } from "./support/targets.js";

const counting = (length) => Int32Array.from({ length }, (_, i) => i + 1);

const add = kernel({ from: reads(Int32Array), to: updates(Int32Array) }, ({ from, to }, [i]) => {
  to[i] += from[i];
});

/** Un-awaited work before and after a block that crosses devices. */
async function keepsItsPlace(gpu, length) {
  const [d0, d1] = gpu.devices;
  const [source, copy, total] = [d0, d1, d1].map((device) => device.alloc(Int32Array, length));
  const stage = gpu.pinned(Int32Array, length);
  const data = counting(length);
  total.fill(5);
  const written = source.write(data);
  const block = gpu.manual({ reads: [source], writes: [stage, copy, total] }, ({ stream, event }) => {
    const [s0, s1, filled] = [stream(d0), stream(d1), event(d0)];
    s0.copy(stage, source);
    s0.record(filled);
    s1.wait(filled);
    s1.copy(copy, stage);
    s1.launch(add, length, { from: copy, to: total });
    return "queued";
  });
  source.fill(-1);
  stage.fill(-1);
  const [result, returned] = await Promise.all([total.read(), block, written]);
  assert.deepEqual(
    result,
    data.map((value) => value + 5),
  );
  assert.equal(returned, "queued");
}

test("a block keeps its place in program order under hostile schedules", async () => {
  for (let seed = 0; seed < 40; seed++) {
    const gpu = await simulate({ devices: 2, seed });
    await keepsItsPlace(gpu, 1001);
    await gpu.close();
  }
});

for (const { name, options, skip } of targets) {
  describe(`manual, on ${name}`, { skip }, () => {
    async function setUp(t) {
      const gpu = await openFor(t, { ...options, check: true });
      const [device] = gpu.devices;
      return { gpu, device, a: await device.upload(counting(8)), b: device.alloc(Int32Array, 8) };
    }

    test("keeps its place in program order", async (t) => {
      await keepsItsPlace((await setUp(t)).gpu, 300_001);
    });

    test("an exception fails what the block writes, and nothing else", async (t) => {
      const { gpu, device, a, b } = await setUp(t);
      const cause = new Error("halfway");
      const block = gpu.manual({ reads: [a], writes: [b] }, ({ stream }) => {
        stream(device).copy(b, a);
        throw cause;
      });
      await assert.rejects(block, { code: "CALLBACK_FAILED", cause });
      await assert.rejects(b.read(), { code: "CALLBACK_FAILED", cause });
      b.set(a);
      assert.deepEqual(await b.read(), counting(8));
    });

    test("refuses arrays that it did not declare", async (t) => {
      const { gpu, device, a, b } = await setUp(t);
      const copying = (declared) => {
        b.fill(0); // Clears the failure of the block before.
        return gpu.manual(declared, ({ stream }) => stream(device).copy(b, a));
      };
      const refusal = (list) => ({ code: "INVALID_ARGUMENT", message: new RegExp(`under ${list}`) });
      await assert.rejects(copying({ writes: [b] }), refusal("reads"));
      await assert.rejects(copying({ reads: [a, b] }), refusal("writes"));
      await assert.rejects(copying({ reads: [a], writes: [b.subarray(1)] }), refusal("writes"));
    });

    test("refuses misuse, and stays usable", async (t) => {
      const { gpu, device, a, b } = await setUp(t);
      const block = (queue) => gpu.manual({ reads: [a] }, queue);
      const escaped = await block(({ stream }) => stream(device));
      assert.throws(() => escaped.copy(b, a), { code: "NOT_ALLOWED_HERE" });
      await assert.rejects(
        block(() => b.fill(1)),
        { code: "NOT_ALLOWED_HERE" },
      );
      await assert.rejects(
        block(async () => {}),
        { code: "INVALID_ARGUMENT", message: /synchronous/ },
      );
      await assert.rejects(
        block(({ stream, event }) => stream(device).record(event(gpu.devices[1]))),
        { code: "INVALID_ARGUMENT" },
      );
      assert.deepEqual(await a.read(), counting(8));
    });

    test("gives each stream a handle of its own", async (t) => {
      const { gpu, device } = await setUp(t);
      const handles = await gpu.manual({}, ({ stream }) =>
        [stream(device), stream(device)].map((s) => s.native((handle) => handle)),
      );
      assert.equal(typeof handles[0], "bigint");
      assert.notEqual(handles[0], handles[1]);
    });

    test("a wrapped pointer is ordered with the array that it came from", async (t) => {
      const { device, a } = await setUp(t);
      const middle = device.wrap(a.pointer + 8n, Int32Array, 3);
      a.fill(1);
      middle.fill(2);
      assert.deepEqual([...(await a.read())], [1, 1, 2, 2, 2, 1, 1, 1]);
      assert.throws(() => device.wrap(a.pointer, Int32Array, 9), { code: "INVALID_ARGUMENT" });
      assert.throws(() => device.wrap(4096n, Int32Array, 1), { code: "INVALID_ARGUMENT" });
    });
  });
}

test("on CPU devices, a C library can work on pointers inside native, and lend its own memory", async (t) => {
  const memcpy = koffi.load(null).func("void memcpy(uintptr_t, uintptr_t, size_t)");
  const gpu = await simulate({ devices: 1, seed: 1 });
  t.after(() => gpu.close());
  const [device] = gpu.devices;
  const foreign = koffi.alloc("int32_t", 8);
  const [own, wrapped] = [device.alloc(Int32Array, 8), device.wrap(koffi.address(foreign), Int32Array, 8)];
  own.fill(3);
  const block = gpu.manual({ reads: [own], writes: [wrapped] }, ({ stream }) => {
    stream(device).native(() => memcpy(wrapped.pointer, own.pointer, own.byteLength));
  });
  gpu.launch(add, 8, { from: own, to: wrapped });
  await Promise.all([block, wrapped.ready()]);
  assert.deepEqual([...koffi.decode(foreign, "int32_t", 8)], Array(8).fill(6));
  wrapped.dispose();
  await gpu.idle();
  koffi.free(foreign);
});

function loadCublas() {
  const { library } = findLibrary({
    name: "cuBLAS",
    setting: "CUBLAS_LIBRARY",
    sonames: ["libcublas.so.13", "libcublas.so.12"],
    pipFolders: ["nvidia/cu13/lib", "nvidia/cublas/lib"],
    symbol: "cublasCreate_v2",
    remedy: "It comes with the CUDA toolkit.",
  });
  const checked = (prototype) => {
    const call = library.func(prototype);
    return (...args) => assert.equal(call(...args), 0, prototype);
  };
  return {
    create: checked("int cublasCreate_v2(uint64_t *)"),
    destroy: checked("int cublasDestroy_v2(uintptr_t)"),
    setStream: checked("int cublasSetStream_v2(uintptr_t, uintptr_t)"),
    sgemm: checked(
      "int cublasSgemm_v2(uintptr_t, int, int, int, int, int, float *, uintptr_t, int, uintptr_t, int, float *, uintptr_t, int)",
    ),
  };
}

for (const isolate of [false, true]) {
  test(`cuBLAS multiplies between un-awaited uploads and a download${isolate ? ", isolated" : ""}`, {
    skip: noGpu,
  }, async (t) => {
    let cublas;
    try {
      cublas = loadCublas();
    } catch (error) {
      if (error.code !== "MISSING_LIBRARY") throw error;
      return t.skip(error.message);
    }
    const gpu = await openFor(t, { backend: "cuda", devices: 2, isolate, check: true });
    const device = gpu.devices[1];
    const [rows, inner, columns] = [61, 40_001, 47];
    // Small integers keep every sum exact, in whatever order cuBLAS adds.
    const integers = (length, modulus) => Float32Array.from({ length }, (_, i) => ((i * i) % modulus) - 5);
    const [left, right] = [integers(rows * inner, 13), integers(inner * columns, 11)];
    const [a, b, c] = [left.length, right.length, rows * columns].map((length) => device.alloc(Float32Array, length));
    const handle = new BigUint64Array(1);
    const native = (arrays, use) => gpu.manual(arrays, ({ stream }) => stream(device).native(use, arrays));
    await native({}, () => cublas.create(handle));

    const uploads = [a.write(left), b.write(right)];
    const product = native({ reads: [a, b], writes: [c] }, (stream) => {
      cublas.setStream(handle[0], stream);
      // cuBLAS is column-major, so swapping the factors gives the row-major product.
      cublas.sgemm(
        handle[0],
        0,
        0,
        columns,
        rows,
        inner,
        [1],
        b.pointer,
        columns,
        a.pointer,
        inner,
        [0],
        c.pointer,
        columns,
      );
    });
    a.fill(0);
    const [result] = await Promise.all([c.read(), product, ...uploads]);
    await native({}, () => cublas.destroy(handle[0]));

    const expected = new Float32Array(rows * columns);
    for (let row = 0; row < rows; row++) {
      for (let k = 0; k < inner; k++) {
        const factor = left[row * inner + k];
        for (let column = 0; column < columns; column++)
          expected[row * columns + column] += factor * right[k * columns + column];
      }
    }
    assert.deepEqual(result, expected);
  });
}
