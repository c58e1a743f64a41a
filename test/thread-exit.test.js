// Ending a worker thread while koffi sets something up aborts the process, unless it is shielded.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runModule } from "./support/run.js";

/** Starts a worker that makes koffi throw without end, and waits until it is at it. */
const busyWorker = `import { Worker } from "node:worker_threads";
  import { Shield } from "./dist/src/base/shield.js";
  const body = \`const { workerData: [shield, rounds] } = require("node:worker_threads");
    Promise.all([import("./dist/src/base/shield.js"), import("./dist/src/base/native.js")]).then(([a, b]) => {
      for (;;) a.behindShield(shield, () => {
        Atomics.add(rounds, 0, 1);
        Atomics.notify(rounds, 0);
        for (let i = 0; i < 200; i++) try { b.koffi().load("absent.so"); } catch {}
      });
    });\`;
  const [shield, rounds] = [new Shield(), new Int32Array(new SharedArrayBuffer(4))];
  const worker = new Worker(body, { eval: true, execArgv: [], workerData: [shield.state, rounds] });
  worker.unref();
  for (const round of [0, 1]) Atomics.wait(rounds, 0, round);
  await new Promise((resolve) => setTimeout(resolve, 20));`;

for (const ending of ["shield.close(); worker.ref(); await worker.terminate();", "process.exit();", ""]) {
  test(`a shielded worker survives ${ending || "the end of the program"}`, async () => {
    assert.equal(await runModule(`${busyWorker} console.log("busy"); ${ending}`), "busy\n");
  });
}
