// Drivers and GPUs that are broken, old or several, shown with small stand-ins for libcuda.so.1.
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { meansNoDriver } from "../dist/src/driver/cuda/library.js";
import { inChild } from "./support/driver-rig.js";
import { folderFor } from "./support/program.js";
import { runModule } from "./support/run.js";
import { compileLibrary, noCompiler, standInDriver } from "./support/stand-in-driver.js";

const answering = (status, version) => (library) =>
  compileLibrary(
    library,
    `int cuInit(unsigned flags) { return ${status}; }
    int cuDriverGetVersion(int *version) { *version = ${version}; return 0; }
    int cuGetErrorName(int status, const char **name) { *name = "ITS_NAME"; return 0; }
    int cuGetErrorString(int status, const char **text) { *text = "its text"; return 0; }`,
  );

function lackingDependency(library, folder) {
  const dependency = join(folder, "libgone.so");
  compileLibrary(dependency, "int gone(void) { return 0; }");
  compileLibrary(library, "int gone(void); int cuInit(unsigned flags) { return gone(); }", `-L${folder}`, "-lgone");
  rmSync(dependency);
}

const cases = [
  ["the toolkit's stub", answering(34, 0), "NO_GPU", /stub/],
  ["a driver with no GPU", answering(100, 12000), "NO_GPU", /sees no GPU/],
  ["a driver before CUDA 12.0", answering(0, 11080), "DRIVER", /CUDA 11\.8.*525/],
  ["a half-upgraded driver", answering(803, 12000), "DRIVER", /cuInit.*ITS_NAME \(its text\).*reboot/],
  ["a driver that lacks a symbol", answering(0, 12000), "DRIVER", /has no cuDeviceGetCount/],
  ["a driver that lacks a library", lackingDependency, "DRIVER", /libgone\.so.*Reinstall/],
  ["a damaged library", (library) => writeFileSync(library, "damaged"), "DRIVER", /Reinstall/],
];

describe("opening CUDA", { skip: noCompiler }, () => {
  for (const [name, install, code, message] of cases) {
    test(`${name} gives ${code}`, (t) => {
      const folder = folderFor(t);
      install(join(folder, "libcuda.so.1"), folder);
      const error = inChild(["open", "cuda"], { LD_LIBRARY_PATH: folder });
      assert.equal(error.code, code);
      assert.match(error.message, message);
    });
  }
});

test("musl's words for a missing driver differ from those for a library that a driver lacks", () => {
  const reason = (name) =>
    `Failed to load shared library: Error loading shared library ${name}: No such file or directory`;
  assert.equal(meansNoDriver(reason("libcuda.so.1")), true);
  assert.equal(meansNoDriver(`${reason("libgone.so")} (needed by /usr/lib/libcuda.so.1)`), false);
});

describe("a CUDA 12.0 driver", { skip: noCompiler }, () => {
  /** What `body` returns or throws, given the driver and a function that opens a GPU's context. */
  async function outcomeWith(t, standIn, body) {
    const script = `
      import { openCuda } from "./dist/src/driver/cuda/driver.js";
      const driver = await openCuda();
      const contextOf = (ordinal) => driver.openContext(driver.gpus[ordinal], true);
      try { console.log((${body})(driver, contextOf)); } catch (error) { console.log(error.code, error.message); }`;
    return runModule(script, standInDriver(t, standIn));
  }

  test("launches with no newer symbol, and is given no newer PTX, nor is a GPU before Volta", async (t) => {
    const cuModuleLoadDataEx =
      '(void *module, const char *ptx) { return strstr(ptx, "6.0\\n.target sm_50") ? 0 : 222; }';
    const launch = (driver, contextOf) => {
      const image = { entry: "k", parameters: ["u32"], code: () => ".version 6.0\n.target sm_50" };
      const command = { kind: "launch", image, grid: [1, 1, 1], block: [1, 1, 1], sharedMemory: 0, values: [1] };
      driver.enqueue(driver.createStream(contextOf(0), 0, "compute"), command);
      return "launched";
    };
    for (const [version, architecture, outcome] of [
      [12000, 80, /^launched/],
      [13000, 61, /^launched/],
      [12010, 70, /^KERNEL_COMPILE/],
    ]) {
      assert.match(await outcomeWith(t, { version, architecture, cuModuleLoadDataEx }, launch), outcome);
    }
  });

  test("carries on where peer access is already on, and gives the reason where it is refused", async (t) => {
    for (const [status, outcome] of [
      [704, /^undefined/],
      [711, /^the driver refused peer access with ITS_NAME/],
    ]) {
      const standIn = { cuCtxEnablePeerAccess: `() { return ${status}; }` };
      assert.match(await outcomeWith(t, standIn, (driver, of) => driver.enablePeer(of(0), of(1))), outcome);
    }
  });

  test("does not blame the code when memory or the driver's compiler is lacking", async (t) => {
    for (const [status, outcome] of [
      [2, /^OUT_OF_DEVICE_MEMORY .*Dispose/],
      [221, /^DRIVER .*ptxjitcompiler/],
      [223, /^DRIVER .*CUDA_DISABLE_PTX_JIT/],
    ]) {
      const standIn = { cuModuleLoadDataEx: `() { return ${status}; }` };
      assert.match(await outcomeWith(t, standIn, (_, contextOf) => contextOf(0)), outcome);
    }
  });
});
