import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A new folder that is removed when the test ends. */
export function folderFor(test) {
  const folder = mkdtempSync(join(tmpdir(), "gpuferry-"));
  test.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Runs a module's source as program.mjs in a folder of its own, where it can still import gpuferry. */
export function runProgram(test, source, variables = {}) {
  const folder = folderFor(test);
  const linked = source.replaceAll(/"(gpuferry(?:\/\w+)?)"/g, (_, name) => JSON.stringify(import.meta.resolve(name)));
  writeFileSync(join(folder, "program.mjs"), linked);
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined, GPUFERRY_BACKEND: "cpu", ...variables };
  const result = spawnSync(process.execPath, ["program.mjs"], { cwd: folder, env, encoding: "utf8", timeout: 60_000 });
  return { ...result, folder };
}
