import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { passed, runJob, runSuite } from "./support/ranks/job.js";

for (const [by, from, to] of [
  ["processes", 2, 1],
  ["processes", 1, 2],
  ["threads", 2, 1],
  ["threads", 1, 2],
]) {
  test(`another rank's memory, as ${by}, where device ${from} cannot reach device ${to}`, (t) => {
    const options = { devices: 3, seed: 1, faults: { brokenPeers: [{ from, to }] } };
    return runSuite(t, { suite: "borrowed", by, simulated: true, options });
  });
}

for (const peerAccess of [true, false]) {
  test(`a job leaves no file when all its ranks are killed, with peerAccess ${peerAccess}`, async (t) => {
    const job = await runJob(t, { suite: "all-killed", options: { backend: "cpu", devices: 2, peerAccess } });
    const names = passed(job, "names").flat();
    assert.match(job.failure.message, /killed by SIGKILL/);
    const files = ["/dev/shm", tmpdir()].flatMap((folder) => readdirSync(folder));
    const left = files.filter((file) => names.some((name) => file.includes(name)));
    assert.deepEqual(left, []);
  });
}
