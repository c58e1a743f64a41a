import { open } from "gpuferry";

async function whyNoGpu() {
  try {
    await (await open({ backend: "cuda" })).close();
    return false;
  } catch (error) {
    if (error.code !== "NO_GPU") throw error;
    return "no GPU on this machine";
  }
}

/** A reason to skip, or false where there is a GPU. */
export const noGpu = await whyNoGpu();

/** Each way to have three devices. Where there are several GPUs, the GPU targets use them. */
export const targets = [
  { name: "CPU", options: { backend: "cpu", devices: 3 }, skip: false },
  { name: "CPU, isolated", options: { backend: "cpu", devices: 3, isolate: true }, skip: false },
  { name: "GPU", options: { backend: "cuda", devices: 3 }, skip: noGpu },
  { name: "GPU, isolated", options: { backend: "cuda", devices: 3, isolate: true }, skip: noGpu },
];

/** Opens a runtime that is closed when the test ends. */
export async function openFor(test, options) {
  const gpu = await open(options);
  test.after(() => gpu.close());
  return gpu;
}
