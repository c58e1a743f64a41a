// How opening CUDA fails, shown with small stand-ins for libcuda.so.1.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { findProgram } from "./support/cuda-header.js";
import { inChild } from "./support/driver-rig.js";

function compile(path, source, ...flags) {
  execFileSync("cc", ["-shared", "-fPIC", "-o", path, "-xc", "-", ...flags], { input: source });
}

const answering = (status, version) => (library) =>
  compile(
    library,
    `int cuInit(unsigned flags) { return ${status}; }
    int cuDriverGetVersion(int *version) { *version = ${version}; return 0; }
    int cuGetErrorName(int status, const char **name) { *name = "ITS_NAME"; return 0; }
    int cuGetErrorString(int status, const char **text) { *text = "its text"; return 0; }`,
  );

function lackingDependency(library, folder) {
  const dependency = join(folder, "libgone.so");
  compile(dependency, "int gone(void) { return 0; }");
  compile(library, "int gone(void); int cuInit(unsigned flags) { return gone(); }", `-L${folder}`, "-lgone");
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

describe("opening CUDA", { skip: !findProgram("cc") && "no C compiler" }, () => {
  for (const [name, install, code, message] of cases) {
    test(`${name} gives ${code}`, (t) => {
      const folder = mkdtempSync(join(tmpdir(), "gpuferry-"));
      t.after(() => rmSync(folder, { recursive: true }));
      install(join(folder, "libcuda.so.1"), folder);
      const error = inChild(["open", "cuda"], { LD_LIBRARY_PATH: folder });
      assert.equal(error.code, code);
      assert.match(error.message, message);
    });
  }
});
