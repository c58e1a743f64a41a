import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { cudaKernel, f16, f32, f64, i32, nvrtcInfo, reads, u32, updates, writes } from "gpuferry";
import { Ferry } from "../dist/src/runtime/runtime.js";
import { compileFor, noNvrtc } from "./support/nvrtc.js";
import { runModule } from "./support/run.js";
import { noGpu, openFor, targets } from "./support/targets.js";

const signature = { x: reads(Float32Array), y: updates(Float32Array), a: f32, n: i32 };
const source = `__global__ void saxpy(const float *x, float *y, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}`;
const saxpy = (code = { source }) => cudaKernel(signature, { name: "saxpy", ...code });
const ramp = (length, step = 1) => Float32Array.from({ length }, (_, i) => i * step);

test("CPU devices refuse CUDA kernels, and stay usable", async (t) => {
  const gpu = await openFor(t, { backend: "cpu" });
  const [x, y] = [gpu.pinned(Float32Array, 1), gpu.devices[0].alloc(Float32Array, 1)];
  assert.throws(() => gpu.launch(saxpy(), 1, { x, y, a: 1, n: 1 }), { code: "UNSUPPORTED", message: /kernel\(\)/ });
  assert.deepEqual(await y.read(), new Float32Array(1));
});

for (const { name, options } of targets.filter((target) => target.options.backend === "cuda")) {
  describe(name, { skip: noGpu || noNvrtc }, () => {
    test("launches keep program order while they compile, on parts, views and pinned memory", async (t) => {
      const gpu = await openFor(t, { ...options, check: true });
      const kernel = saxpy();
      const [x, y] = [gpu.pinned(Float32Array, 1001), gpu.shard(Float32Array, 1001)];
      x.write(ramp(1001));
      for (const a of [1, 2]) {
        for (const part of y.parts) {
          const n = part.length;
          gpu.launch(kernel, n, { x: x.subarray(part.start, part.start + n), y: part, a, n });
        }
      }
      x.fill(0);
      assert.deepEqual(await y.read(), ramp(1001, 3));
    });

    test("PTX, a cubin and source that is still compiling run in a recording", async (t) => {
      const gpu = await openFor(t, options);
      const [device] = gpu.devices;
      const [x, y] = [await device.upload(ramp(300)), device.alloc(Float32Array, 300)];
      const ptx = compileFor(saxpy({ source, flags: ["-arch=compute_75"] })).code;
      const { code: cubin } = compileFor(saxpy(), Ferry.engineOf(gpu).places.all[0].gpu.architecture);
      const kernels = [saxpy({ binary: ptx }), saxpy({ binary: cubin }), saxpy()];
      const recording = gpu.record(() => {
        for (const kernel of kernels) gpu.launch(kernel, 300, { x, y, a: 1, n: 300 });
      });
      recording.replay(2);
      assert.deepEqual(await y.read(), ramp(300, 6));
    });

    test("scalars, three axes, a block and shared memory arrive as given", async (t) => {
      const gpu = await openFor(t, options);
      const report = cudaKernel(
        { a: i32, out: writes(Float64Array), b: u32, c: f64, d: f32 },
        {
          name: "report",
          source: `__global__ void report(int a, double *out, unsigned b, double c, float d) {
            extern __shared__ double values[];
            if (threadIdx.x + threadIdx.y + threadIdx.z + blockIdx.x + blockIdx.y + blockIdx.z) return;
            double seen[] = {1. * a, 1. * b, c, d, 1. * blockDim.x, 1. * blockDim.y, 1. * blockDim.z,
                             1. * gridDim.x, 1. * gridDim.y, 1. * gridDim.z};
            for (int i = 0; i < 10; i++) ((volatile double *)values)[7000 + i] = seen[i];
            for (int i = 0; i < 10; i++) out[i] = ((volatile double *)values)[7000 + i];
          }`,
        },
      );
      const out = gpu.devices[1].alloc(Float64Array, 10);
      const args = { a: -5, out, b: 2 ** 32 - 1, c: 0.1, d: 0.1 };
      gpu.launch(report, [3, 10, 100], args, { block: [2, 4, 8], sharedMemory: 57_344 });
      assert.deepEqual([...(await out.read())], [-5, 2 ** 32 - 1, 0.1, Math.fround(0.1), 8, 4, 2, 13, 3, 2]);
    });

    test("a template over __half", async (t) => {
      if (!nvrtcInfo().headers) return t.skip("CUDA's headers are not installed");
      const gpu = await openFor(t, options);
      const source = `#include <cuda_fp16.h>
        template <class T> __global__ void widen(const T *from, float *to) { *to = float(*from); }`;
      const widen = cudaKernel({ from: reads(f16), to: writes(Float32Array) }, { name: "widen<__half>", source });
      const [from, to] = [gpu.pinned(f16, 1), gpu.devices[0].alloc(Float32Array, 1)];
      from.write(Uint16Array.of(0xbe00));
      gpu.launch(widen, 1, { from, to }, { block: 1 });
      assert.deepEqual(await to.read(), Float32Array.of(-1.5));
    });

    test("a kernel that cannot run fails what it writes, and nothing else", async (t) => {
      const gpu = await openFor(t, options);
      const [x, y] = [await gpu.devices[0].upload(ramp(4)), gpu.devices[0].alloc(Float32Array, 4)];
      const faults = {
        KERNEL_COMPILE: source.replace("a * x", "b * x"),
        SIGNATURE_MISMATCH: source.replace("const", ""),
      };
      for (const [code, faulty] of Object.entries(faults)) {
        const kernel = saxpy({ source: faulty });
        gpu.launch(kernel, 4, { x, y, a: 1, n: 4 });
        await assert.rejects(y.read(), { code });
        assert.throws(() => gpu.launch(kernel, 4, { x, y, a: 1, n: 4 }), { code });
        y.fill(0);
      }
      gpu.launch(saxpy(), 4, { x, y, a: 2, n: 4 });
      assert.deepEqual(await y.read(), ramp(4, 2));
    });

    test("a queue that fills while its kernel compiles goes on", async (t) => {
      const gpu = await openFor(t, options);
      const [x, y] = [await gpu.devices[0].upload(ramp(2)), gpu.devices[0].alloc(Float32Array, 2)];
      const kernel = saxpy();
      for (let step = 0; step < 50_000; step++) gpu.launch(kernel, 2, { x, y, a: 1, n: 2 });
      assert.deepEqual(await y.read(), ramp(2, 50_000));
    });
  });
}

test("without NVRTC, TypeScript kernels run on a GPU and CUDA source says what to install", {
  skip: noGpu,
}, async () => {
  const script = `import { readFileSync } from "node:fs";
    import { cudaKernel, kernel, open, writes } from "gpuferry";
    const gpu = await open({ backend: "cuda" });
    const signature = { out: writes(Int32Array) };
    const out = gpu.devices[0].alloc(Int32Array, 3);
    gpu.launch(cudaKernel(signature, { name: "k", source: "__global__ void k(int *out) {}" }), 1, { out });
    await out.read().catch((error) => console.log(error.code, error.message.includes("pip install")));
    out.fill(0);
    gpu.launch(kernel(signature, ({ out }, [i]) => { out[i] = i * i; }), 3, { out });
    console.log(String(await out.read()), readFileSync("/proc/self/maps", "utf8").includes("libnvrtc"));
    await gpu.close();`;
  assert.equal(await runModule(script, { GPUFERRY_NVRTC: "/absent" }), "MISSING_LIBRARY true\n0,1,4 false\n");
});
