import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { lacks, launchers, passed, runJob, runSuite } from "./support/ranks/job.js";

const suite = "order";
const pinning = (mebibytes) => ({
  suite,
  simulated: true,
  options: { devices: 2, seed: 1, faults: { pinnedMemory: mebibytes * 2 ** 20 } },
});

function assertSurvived(job) {
  passed(job, "close", [0]);
  assert.ifError(job.failure);
}

describe("ranks stay in step", { concurrency: 2 }, () => {
  const closing = ["closeFinishesCollectives", "closeReportsWhatItCancels"];
  test("through refused calls and closing", (t) =>
    runSuite(t, { suite, names: ["refusedCalls", ...closing, "waitsInTwoWorlds"] }));
  test("when one closes while the other is busy", (t) =>
    runSuite(t, { suite, names: ["smallSendArrivesOnlyIfItSaysSo", "closeWaitsForWhatIsLent"] }));
  test("when a join is tried again", (t) =>
    runSuite(t, { suite, names: ["joinsAgain", "joinsTwoWorldsAgain", "stallsInSurvey"], joins: false }));
  test("when a join is tried again among three", (t) =>
    runSuite(t, { suite, size: 3, names: ["joinsAgainWhileAnotherWaits"], joins: false }));
  for (const mebibytes of [4, 8]) {
    test(`with ${mebibytes} MiB of pinned memory`, (t) =>
      runSuite(t, { ...pinning(mebibytes), names: ["littlePinnedMemory"] }));
  }

  for (const by of Object.keys(launchers)) {
    const [skip, hosts] = [lacks(by), ["a", "b"]];
    test(`${by}: through closing`, { skip }, (t) => runSuite(t, { suite, by, hosts, names: closing }));
    test(`${by}: when pinned memory runs out`, { skip }, (t) =>
      runSuite(t, { ...pinning(4), by, hosts, names: ["noPinnedMemory", "littlePinnedMemory"] }),
    );
    test(`${by}: when a rank of the same host exits early`, { skip }, async (t) =>
      assertSurvived(await runJob(t, { by, suite: "faults", names: ["exitsEarly"] })),
    );
    test(`${by}: when a receiver exits mid-transfer and nobody closes`, { skip }, async (t) =>
      assertSurvived(await runJob(t, { suite, by, hosts, names: ["receiverExitsMidTransfer"], closes: false })),
    );
  }
});
