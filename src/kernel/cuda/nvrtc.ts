import { basename, dirname, join } from "node:path";
import { FerryError } from "../../base/errors.js";
import { findLibrary, toolkitRoots } from "../../base/libraries.js";
import { koffi, lazy } from "../../base/native.js";
import { entriesOf, isFile } from "../../base/paths.js";

/** Each function's parameters, as in nvrtc.h with a program as `uintptr_t`. All return an `nvrtcResult`. */
export const NVRTC_FUNCTIONS = {
  nvrtcVersion: "int *, int *",
  nvrtcGetNumSupportedArchs: "int *",
  nvrtcGetSupportedArchs: "int *",
  nvrtcCreateProgram: "uintptr_t *, const char *, const char *, int, const char **, const char **",
  nvrtcDestroyProgram: "uintptr_t *",
  nvrtcAddNameExpression: "uintptr_t, const char *",
  nvrtcCompileProgram: "uintptr_t, int, const char **",
  nvrtcGetLoweredName: "uintptr_t, const char *, const char **",
  nvrtcGetProgramLogSize: "uintptr_t, size_t *",
  nvrtcGetProgramLog: "uintptr_t, char *",
  nvrtcGetCUBINSize: "uintptr_t, size_t *",
  nvrtcGetCUBIN: "uintptr_t, char *",
  nvrtcGetPTXSize: "uintptr_t, size_t *",
  nvrtcGetPTX: "uintptr_t, char *",
} as const;

type Functions = Record<keyof typeof NVRTC_FUNCTIONS, (...args: unknown[]) => number>;

export interface NvrtcInfo {
  readonly path: string;
  /** For example "13.0". */
  readonly version: string;
  /** The compute capabilities that it compiles for, ascending: 90 is 9.0. */
  readonly architectures: readonly number[];
  /** The folder with cuda_fp16.h and the toolkit's other headers, if there is one. */
  readonly headers: string | undefined;
}

export interface Unit {
  readonly fileName: string;
  readonly source: string;
  /** Compiled before the source, as a header of its own. */
  readonly prelude: string;
  readonly flags: readonly string[];
  /** An expression whose symbol is wanted. */
  readonly name?: string;
}

/** A cubin or PTX text, and the symbol of the kernel in it. */
export interface DeviceCode {
  readonly entry: string;
  readonly code: string | Uint8Array;
}

const OLDEST_MAJOR = 12;
const MAJOR_WITHOUT_DRIVER = 13;
const PRELUDE_FILE = "gpuferry-prelude.h";

const nvrtc = lazy(() => {
  // A driver cannot load what a later major version compiled.
  const newest = Math.max(driverMajor(), OLDEST_MAJOR);
  const majors = Array.from({ length: newest - OLDEST_MAJOR + 1 }, (_, age) => newest - age);
  const pipPackage = newest === 12 ? "nvidia-cuda-nvrtc-cu12" : `"nvidia-cuda-nvrtc==${newest}.*"`;
  const { library, path } = findLibrary({
    name: "NVRTC",
    setting: "GPUFERRY_NVRTC",
    sonames: majors.map((major) => `libnvrtc.so.${major}`),
    pipFolders: [...majors.map((major) => `nvidia/cu${major}/lib`), "nvidia/cuda_nvrtc/lib"],
    symbol: "nvrtcVersion",
    remedy:
      `Only kernels in CUDA C++ source need it. It comes with the CUDA toolkit, with \`pip install ${pipPackage}\` ` +
      `and with \`conda install -c conda-forge cuda-nvrtc=${newest}\`.`,
  });
  const bound = Object.entries(NVRTC_FUNCTIONS).map(([name, types]) => [name, library.func(`int ${name}(${types})`)]);
  const api = Object.fromEntries(bound) as Functions;
  const describe: (result: number) => string = library.func("const char *nvrtcGetErrorString(int)");

  const [major, minor, count] = [new Int32Array(1), new Int32Array(1), new Int32Array(1)];
  api.nvrtcVersion(major, minor);
  api.nvrtcGetNumSupportedArchs(count);
  const architectures = new Int32Array(count[0]);
  api.nvrtcGetSupportedArchs(architectures);
  const version = `${major[0]}.${minor[0]}`;

  // NVRTC opens this by name when it first compiles, and pip's folders are not on the loader's path.
  const builtinsPath = join(dirname(path), `libnvrtc-builtins.so.${version}`);
  const builtins = isFile(builtinsPath) ? koffi().load(builtinsPath) : undefined;
  const info: NvrtcInfo = { path, version, architectures: [...architectures], headers: findHeaders(path) };
  return { api, describe, builtins, info };
});

function driverMajor(): number {
  try {
    const version = new Int32Array(1);
    koffi().load("libcuda.so.1").func("int cuDriverGetVersion(int *)")(version);
    return Math.floor(version[0] / 1000) || MAJOR_WITHOUT_DRIVER;
  } catch {
    return MAJOR_WITHOUT_DRIVER;
  }
}

/** Prefers the headers that were installed along with the library, since those match its version. */
function findHeaders(libraryPath: string): string | undefined {
  const prefix = dirname(dirname(libraryPath));
  const pipRuntime = basename(prefix) === "cuda_nvrtc" ? [join(prefix, "../cuda_runtime")] : [];
  return [prefix, ...pipRuntime, ...toolkitRoots(), "/usr"]
    .flatMap((root) => [root, ...entriesOf(join(root, "targets"), /linux/)])
    .map((root) => join(root, "include"))
    .find((folder) => isFile(join(folder, "cuda_fp16.h")));
}

/** Loads NVRTC and says which one it is. Throws "MISSING_LIBRARY", with what to install, where there is none. */
export function nvrtcInfo(): NvrtcInfo {
  return nvrtc().info;
}

/** Blocks for as long as compiling takes. Returns the compiler's log if it refuses the unit. */
export function runNvrtc(unit: Unit): DeviceCode | { readonly log: string } {
  const { api, describe } = nvrtc();
  const check = (result: number): void => {
    if (result !== 0) throw new FerryError("KERNEL_COMPILE", `NVRTC failed on ${unit.fileName}: ${describe(result)}.`);
  };
  const handle = new BigUint64Array(1);
  check(api.nvrtcCreateProgram(handle, unit.source, unit.fileName, 1, [unit.prelude], [PRELUDE_FILE]));
  const program = handle[0];

  const output = (kind: "ProgramLog" | "CUBIN" | "PTX"): Uint8Array => {
    const size = new BigUint64Array(1);
    check(api[`nvrtcGet${kind}Size`](program, size));
    const bytes = new Uint8Array(Number(size[0]));
    if (bytes.length > 0) check(api[`nvrtcGet${kind}`](program, bytes));
    return bytes;
  };
  const text = (kind: "ProgramLog" | "PTX"): string => new TextDecoder().decode(output(kind).subarray(0, -1));

  try {
    if (unit.name) check(api.nvrtcAddNameExpression(program, unit.name));
    const flags = [`--pre-include=${PRELUDE_FILE}`, ...unit.flags];
    const result = api.nvrtcCompileProgram(program, flags.length, flags);
    if (result !== 0) return { log: text("ProgramLog").trim() || describe(result) };

    const symbol = new BigUint64Array(1);
    if (unit.name) check(api.nvrtcGetLoweredName(program, unit.name, symbol));
    const cubin = output("CUBIN"); // Empty for a virtual architecture.
    return { entry: koffi().decode(symbol, "const char *") ?? "", code: cubin.length > 0 ? cubin : text("PTX") };
  } finally {
    api.nvrtcDestroyProgram(handle);
  }
}
