// Compiled, not run, by kernel-tools.test.js.
import { f16, f32, i32, kernel, open, reads, updates, writes } from "gpuferry";

const signature = {
  x: reads(Float32Array),
  half: reads(f16),
  out: writes(Float32Array),
  counts: updates(Int32Array),
  big: updates(BigInt64Array),
  rate: f32,
  n: i32,
};

const good = kernel(
  signature,
  ({ x, half, out, counts, big, rate, n }, [y, i], [, width], { gain }) => {
    out[y * width + i] =
      x[i % x.length] * rate + out.length + half[n] * gain + Atomics.add(counts, 0, 1) + Number(big[i]);
  },
  { constants: { gain: 2 }, precision: "f32" },
);

kernel(signature, (args, index, _extent, constants) => {
  // @ts-expect-error: a `reads` argument is read-only
  args.x[0] = 1;
  // @ts-expect-error: not in the signature
  args.y[0] = 1;
  // @ts-expect-error: scalars are read-only
  args.n = 1;
  // @ts-expect-error: a scalar is no array
  args.out[0] = args.rate[0];
  // @ts-expect-error: the elements are bigints
  args.big[0] = 1;
  // @ts-expect-error: the elements are numbers
  args.out[0] = args.big[0];
  // @ts-expect-error: there are at most three axes
  args.out[index[3]] = 1;
  // @ts-expect-error: no such constant
  args.out[0] = constants.gain;
});

// @ts-expect-error: an array needs reads, writes or updates
kernel({ x: Float32Array }, () => {});
// @ts-expect-error: no such precision
kernel(signature, () => {}, { precision: "f16" });

const gpu = await open();
const [device] = gpu.devices;
const args = {
  x: device.alloc(Float32Array, 1),
  half: device.alloc(f16, 1),
  out: device.alloc(Float32Array, 1),
  counts: device.alloc(Int32Array, 1),
  big: device.alloc(BigInt64Array, 1),
  rate: 1,
};
gpu.launch(good, [1, 1], { ...args, n: 0 });
// @ts-expect-error: n is missing
gpu.launch(good, [1, 1], args);
// @ts-expect-error: the wrong element type
gpu.launch(good, [1, 1], { ...args, n: 0, x: args.counts });
