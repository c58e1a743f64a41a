import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { decode } from "fast-png";
import { RATE, simulate } from "../dist/examples/heat.js";
import { folderFor } from "./support/program.js";
import { runNode } from "./support/run.js";
import { openFor, targets } from "./support/targets.js";

for (const { name, options, skip } of targets) {
  describe(name, { skip }, () => {
    const env = {
      GPUFERRY_BACKEND: options.backend,
      GPUFERRY_DEVICES: String(options.devices),
      GPUFERRY_ISOLATE: options.isolate ? "1" : "0",
      GPUFERRY_CHECK: "1",
    };
    const run = (example, ...args) => runNode([`dist/examples/${example}.js`, ...args], env);

    test("relay", async () => {
      assert.match(await run("relay", "10007", "3"), /3 times, 10007 elements.*Verified/);
    });

    test("streaming, with a short last chunk", async () => {
      assert.match(await run("streaming", "100003", "4096"), /100003 elements.*Verified/);
    });

    test("heat converges and draws the plate", async (t) => {
      const path = join(folderFor(t), "plate.png");
      assert.match(await run("heat", "21", path), /Converged.*Verified/);
      const { width, height, data, palette } = decode(readFileSync(path));
      assert.deepEqual([width, height], [21, 21]);
      const [red, , blue] = palette[data[20 * 21 + 10]];
      assert.ok(red > 2 * blue, "the middle of the bottom edge is hot");
    });

    test("heat agrees with the analytic decay of a sine mode", async (t) => {
      const gpu = await openFor(t, options);
      const size = 65;
      const step = Math.PI / (size - 1);
      const mode = new Float64Array(size ** 2).map(
        (_, i) => Math.sin((i % size) * step) * Math.sin(Math.floor(i / size) * step),
      );
      const { steps, temperatures } = await simulate(gpu, mode, (_, steps) => steps >= 600);
      const worstAgainst = (decay) => Math.max(...temperatures.map((value, i) => Math.abs(value - decay * mode[i])));
      assert.ok(worstAgainst(Math.exp(-2 * RATE * step ** 2 * steps)) < 2e-4, "the heat equation");
      assert.ok(worstAgainst((1 - 8 * RATE * Math.sin(step / 2) ** 2) ** steps) < 1e-12, "its finite differences");
    });
  });
}
