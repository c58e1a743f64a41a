import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { FUNCTIONS } from "../../dist/src/driver/cuda/bindings.js";
import { findProgram } from "./cuda-header.js";
import { folderFor } from "./program.js";

export const noCompiler = !findProgram("cc") && "no C compiler";

export function compileLibrary(path, source, ...flags) {
  execFileSync("cc", ["-shared", "-fPIC", "-o", path, "-xc", "-", ...flags], { input: source });
}

/**
 * The variables under which a process finds a libcuda.so.1 with two GPUs, and with no symbol that CUDA 12.0 lacks.
 * Its calls succeed and do nothing, but for those that `bodies` defines, each as "(parameters) { statements }".
 */
export function standInDriver(test, { version = 12000, architecture = 61, ...bodies }) {
  const defined = {
    cuDriverGetVersion: `(int *version) { *version = ${version}; return 0; }`,
    cuGetErrorName: '(int status, const char **name) { *name = "ITS_NAME"; return 0; }',
    cuGetErrorString: '(int status, const char **text) { *text = "its text"; return 0; }',
    cuDeviceGetCount: "(int *count) { *count = 2; return 0; }",
    cuDeviceGet: "(int *device, int ordinal) { *device = ordinal; return 0; }",
    cuDeviceGetAttribute: `(int *value, int which) {
      *value = which == 75 ? ${architecture} / 10 : ${architecture} % 10; return 0; }`,
    cuDevicePrimaryCtxRetain: "(long *context, int device) { *context = 1 + device; return 0; }",
    ...bodies,
  };
  const functions = Object.keys(FUNCTIONS).map((name) => `int ${name}${defined[name] ?? "() { return 0; }"}`);
  const folder = folderFor(test);
  compileLibrary(join(folder, "libcuda.so.1"), ["#include <string.h>", ...functions].join("\n"));
  return { LD_LIBRARY_PATH: folder };
}
