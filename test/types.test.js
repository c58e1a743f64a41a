import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { root } from "./support/pages.js";

test("the published types infer elements, and refuse wrong arguments", () => {
  const options = "--ignoreConfig --noEmit --strict --skipLibCheck false --module nodenext --types node".split(" ");
  const { status, stdout } = spawnSync("node_modules/.bin/tsc", [...options, "test/support/runtime-types.ts"], {
    cwd: root,
    encoding: "utf8",
  });
  assert.deepEqual({ status, stdout }, { status: 0, stdout: "" });
});
