import { addressOf, bufferAt } from "../../src/base/native.js";
import { randomBytes, verifyBytes } from "../../src/cli/measure/data.js";
import { bareDriver, bind, creator, withContext } from "./driver.js";

/** Runs a loop as often as it likes. */
export type Timer = (loop: () => void) => Promise<unknown>;

const BLOCK = 256;

const INCREMENT = `
.version 7.0
.target sm_50
.address_size 64
.visible .entry increment(.param .u64 values) {
  .reg .u32 %block, %thread, %index;
  .reg .u64 %address;
  .reg .f32 %value;
  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %block, ${BLOCK}, %thread;
  ld.param.u64 %address, [values];
  cvta.to.global.u64 %address, %address;
  mad.wide.u32 %address, %index, 4, %address;
  ld.global.f32 %value, [%address];
  add.f32 %value, %value, 1.0;
  st.global.f32 [%address], %value;
  ret;
}`;

/** A chain of launches that each add one to `length` floats, a multiple of the block. */
export function bareLaunch(length: number, launches: number, time: Timer): Promise<void> {
  return withContext(async (resources) => {
    const { launch, download, finish } = bareDriver();
    const kernel = creator("cuModuleGetFunction", "uintptr_t, const char *")(resources.module(INCREMENT), "increment");
    const clear = bind("cuMemsetD32Async", "uintptr_t, unsigned int, size_t, uintptr_t");
    const bytes = 4 * length;
    const [values, host, stream] = [resources.deviceMemory(bytes), resources.pinnedMemory(bytes), resources.stream()];
    // The list of parameter addresses, followed by the one parameter.
    const parameters = new BigUint64Array(new ArrayBuffer(16));
    parameters.set([BigInt(addressOf(parameters) + 8), BigInt(values)]);

    await time(() => {
      clear(values, 0, length, stream);
      for (let i = 0; i < launches; i++) launch(kernel, length / BLOCK, 1, 1, BLOCK, 1, 1, 0, stream, parameters, 0);
      finish(stream);
    });
    download(host, values, bytes, stream);
    finish(stream);
    verifyBytes(new Uint8Array(bufferAt(host, bytes)), new Float32Array(length).fill(launches));
  });
}

/** Swaps of two stripes through pinned buffers, with a stream for each device and two slots a way. */
export function bareStripes(bytes: number, exchanges: number, time: Timer): Promise<void> {
  return withContext(async ({ deviceMemory, pinnedMemory, stream, event }) => {
    const { upload, download, record, wait, finish } = bareDriver();
    const sides = [0, 1].map((i) => ({
      data: randomBytes(2 * bytes).subarray(i * bytes, (i + 1) * bytes),
      edge: deviceMemory(bytes),
      halo: deviceMemory(bytes),
      slots: [pinnedMemory(bytes), pinnedMemory(bytes)],
      stream: stream(),
      filled: event(),
    }));
    const pairs = [sides, sides.toReversed()];
    for (const side of sides) {
      new Uint8Array(bufferAt(side.slots[0], bytes)).set(side.data);
      upload(side.edge, side.slots[0], bytes, side.stream);
    }

    await time(() => {
      for (let step = 0; step < exchanges; step++) {
        for (const side of sides) {
          download(side.slots[step % 2], side.edge, bytes, side.stream);
          record(side.filled, side.stream);
        }
        for (const [side, other] of pairs) {
          wait(side.stream, other.filled, 0);
          upload(side.halo, other.slots[step % 2], bytes, side.stream);
        }
      }
      for (const side of sides) finish(side.stream);
    });
    for (const [side, other] of pairs) {
      download(side.slots[0], side.halo, bytes, side.stream);
      finish(side.stream);
      verifyBytes(new Uint8Array(bufferAt(side.slots[0], bytes)), other.data);
    }
  });
}
