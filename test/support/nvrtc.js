import { nvrtcInfo } from "gpuferry";

function whyNoNvrtc() {
  try {
    nvrtcInfo();
    return false;
  } catch (error) {
    if (error.code !== "MISSING_LIBRARY") throw error;
    return "NVRTC is not installed";
  }
}

/** A reason to skip, or false where NVRTC is found. */
export const noNvrtc = whyNoNvrtc();

/** Binds a kernel for a GPU that need not exist. */
export function bindFor(kernel, { architecture = 90, ...plan } = {}) {
  return kernel.program.bind({ backend: "cuda", gpu: { architecture }, extent: [1], args: [], ...plan });
}

/** Compiles a kernel as a launch would, without one turn of the event loop. */
export function compileFor(kernel, architecture = 90) {
  const compilation = kernel.program.prepare({ architecture });
  const { image } = bindFor(kernel, { architecture });
  while (compilation && !compilation.poll());
  return { code: image.code({ architecture }), entry: image.entry };
}
