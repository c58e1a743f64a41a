import { test } from "node:test";
import * as ferry from "gpuferry";
import { programRunner } from "./support/random-program.js";
import { openFor, targets } from "./support/targets.js";

const run = programRunner(ferry);

const variants = [
  { name: "small arrays", options: {}, seeds: 40, size: { steps: 60, words: 40 } },
  { name: "small arrays, checked", options: { check: true }, seeds: 20, size: { steps: 60, words: 40 } },
  { name: "no peer access", options: { peerAccess: false }, seeds: 20, size: { steps: 60, words: 3000 } },
  { name: "arrays of several chunks", options: {}, seeds: 3, size: { steps: 50, words: 300_001 } },
  { name: "a tiny ring", options: { stagingBytes: 65_536, check: true }, seeds: 4, size: { steps: 50, words: 70_001 } },
];

for (const { name, options, skip } of targets) {
  for (const variant of variants) {
    test(`${name}: random programs agree with plain JavaScript (${variant.name})`, { skip }, async (t) => {
      const gpu = await openFor(t, { ...options, ...variant.options });
      for (let seed = 1; seed <= variant.seeds; seed++) await run(gpu, seed, variant.size);
    });
  }
}
