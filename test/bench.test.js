import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { formatResult } from "../dist/bench/report.js";
import { runWorkload } from "../dist/bench/runner.js";
import { judge, worstFirst } from "../dist/bench/verdict.js";
import { select } from "../dist/bench/workloads/index.js";
import { timeCopies } from "../dist/src/cli/measure/copies.js";
import { randomBytes, randomFloats, verifyBytes } from "../dist/src/cli/measure/data.js";
import { inStep, median, medianSeconds } from "../dist/src/cli/measure/timing.js";
import { openFor } from "./support/targets.js";

const MAIN = fileURLToPath(new URL("../dist/bench/main.js", import.meta.url));

function bench(t, ...args) {
  const folder = mkdtempSync(join(tmpdir(), "gpuferry-test-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const env = { ...process.env, GPUFERRY_BACKEND: "cpu", TMPDIR: folder };
  return { folder, ...spawnSync(process.execPath, [MAIN, ...args], { cwd: folder, env, encoding: "utf8" }) };
}

test("every workload runs on CPU devices, says what it left out, and leaves no file", (t) => {
  const names = select([]).map(({ name }) => name);
  const { folder, status, stdout, stderr } = bench(t, "--small", "--json", "out.json", ...names, "sizes-medium");
  assert.equal(status, 0, stdout + stderr);
  assert.match(stdout, /No GPU: the peers and the bare driver are left out/);
  assert.deepEqual(readdirSync(folder), ["out.json"]);

  const { results, notes } = JSON.parse(readFileSync(join(folder, "out.json"), "utf8"));
  for (const name of names) {
    const ran = results.some(({ workload }) => workload === name);
    assert.ok(ran || notes.some((note) => note.startsWith(`${name} is left out`)), name);
  }
  assert.equal(results.filter(({ workload }) => workload === "sizes-medium").length, 15);
  assert.deepEqual(
    results.filter(({ verdicts }) => verdicts.length === 0).map(({ title }) => title),
    ["first use of a GPU: its context", "first upload after that, 4 KiB"],
  );
  for (const { title, value, unit, verdicts } of results) {
    assert.ok(unit === "bytes" ? Number.isFinite(value) : value > 0, title);
    assert.ok(
      verdicts.every(({ met }) => met === undefined),
      title,
    );
  }
});

test("workloads are chosen by number, name or group", (t) => {
  const names = (...words) => select(words).map(({ name }) => name);
  assert.deepEqual(names("7", " Latency"), ["latency", "staged-copy"]);
  assert.deepEqual(names("sizes"), ["sizes-small", "sizes-medium", "sizes-large"]);
  assert.deepEqual(
    select([]).flatMap(({ row }) => row ?? []),
    Array.from({ length: 18 }, (_, i) => i + 1),
  );
  assert.ok(!names().includes("sizes-small"));
  const { status, stderr } = bench(t, "1", "uplod");
  assert.equal(status, 2);
  assert.match(stderr, /no workload "uplod"/);
});

test("a failure is reported, and the next case still runs", async () => {
  const broken = () => Promise.reject(new Error("no luck"));
  const references = [
    { role: "baseline", name: "broken", measure: broken },
    { role: "baseline", name: "sound", measure: () => 3 },
  ];
  const targets = [{ against: "baseline", speedup: 2 }];
  const cases = () => [
    { title: "first", measure: broken, references, targets },
    { title: "second", measure: async () => 1, references, targets },
  ];
  const results = [];
  for await (const result of runWorkload({ name: "two", onCpu: true, cases }, { backend: "cpu" })) results.push(result);
  assert.match(formatResult(results[0]), /first +FAILED +baseline: sound +3.00 s.*\n +! gpuferry: Error: no luck/);
  assert.match(formatResult(results[1]), /second +1.00 s +baseline: sound +3.00 s +3.00× +≥ 2× +met\n +! broken/);
});

test("a target is judged against the fastest peer in its role", () => {
  const figures = [10, 8, 9].map((value) => ({ role: "call", name: "peer", value }));
  const boundaries = [
    [{ against: "call", speedup: 2 }, 4],
    [{ against: "call", timeRatio: 1.5 }, 12],
    [{ against: "call", extraSeconds: 1 }, 9],
    [{ limit: 5 }, 5],
  ];
  for (const [target, most] of boundaries) {
    assert.equal(judge(target, most, figures).met, true);
    assert.equal(judge(target, most + 0.01, figures).met, false);
  }
  assert.equal(judge({ against: "tuned", speedup: 1 }, 1, figures).met, undefined);

  const results = [2, undefined, 9, 4].map((value) => ({ value, verdicts: [judge({ limit: 5 }, value, [])] }));
  assert.deepEqual(
    worstFirst(results).map(({ value }) => value),
    [undefined, 9, 4, 2],
  );
});

test("timing warms up, prepares each run and takes the median", async () => {
  const calls = [];
  await medianSeconds(
    () => calls.push("run"),
    inStep(4),
    () => calls.push("prepare"),
  );
  assert.deepEqual(calls, Array(5).fill(["prepare", "run"]).flat());
  assert.deepEqual([median([10, 2, 9]), median([10, 2, 9, 3])], [9, 6]);
});

test("verification finds one wrong byte, a misplaced chunk and a short result", () => {
  const data = randomBytes(2 ** 25);
  const copy = data.slice();
  verifyBytes(copy, data);
  copy[12345] ^= 1;
  assert.throws(() => verifyBytes(copy, data), { code: "WRONG_BYTES", message: /Byte 12345 / });
  assert.throws(() => verifyBytes(data.subarray(2 ** 24), data.subarray(0, 2 ** 24)), { code: "WRONG_BYTES" });
  assert.throws(() => verifyBytes(data.subarray(0, 9), data.subarray(0, 10)), { code: "WRONG_BYTES" });
  assert.ok(randomFloats(10_000).every((value) => Math.abs(value) >= 1 / 8 && Math.abs(value) < 2));
});

test("a copy that moves nothing gets no figure", async (t) => {
  const gpu = await openFor(t, { backend: "cpu", devices: 2 });
  const [first, second] = gpu.devices;
  const deaf = { alloc: (...args) => Object.assign(second.alloc(...args), { set() {} }) };
  await assert.rejects(timeCopies(gpu, [[first, deaf]], 100, { pace: inStep(1) }), { code: "WRONG_BYTES" });
});
