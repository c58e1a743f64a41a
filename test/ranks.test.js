import { describe, test } from "node:test";
import { runSuite } from "./support/ranks/job.js";
import { noGpu } from "./support/targets.js";

const cpu = { backend: "cpu", devices: 3 };
const gpu = { backend: "cuda", devices: 3 };

/** Each way that the ranks of one machine can be joined. */
const setups = {
  "CPU, processes": { size: 3, options: cpu, near: "ipc" },
  "CPU, processes on one device, checked": { options: { ...cpu, devices: [0, 0], check: true }, near: "ipc" },
  "CPU, threads, checked": { by: "threads", size: 3, options: { ...cpu, check: true }, near: "thread" },
  "CPU, processes on a hostile schedule": { simulated: true, options: { devices: 2, seed: 1 }, near: "ipc" },
  "CPU, processes that IPC refuses": {
    simulated: true,
    options: { devices: 2, seed: 2 },
    optionsByRank: { 1: { faults: { refuseIpc: true } } },
    near: "shared-memory",
    why: "rank 1 cannot use the device memory of rank 0: .*IPC is not available",
  },
  "CPU, isolated threads, on a driver with no stamps": {
    lacksStamps: true,
    by: "threads",
    options: { ...cpu, isolate: true },
    near: "shared-memory",
    why: "isolated",
  },
  "GPU, processes": { size: 3, options: gpu, near: "ipc", skip: noGpu },
  "GPU, threads, checked": { by: "threads", size: 3, options: { ...gpu, check: true }, near: "thread", skip: noGpu },
  "GPU, processes with no peer access, checked": {
    options: { ...gpu, peerAccess: false, check: true },
    near: "shared-memory",
    why: "peerAccess",
    skip: noGpu,
  },
  "GPU, isolated threads": { by: "threads", options: { ...gpu, isolate: true }, near: "shared-memory", skip: noGpu },
};

describe("messages, collectives and windows", { concurrency: 2 }, () => {
  for (const [name, { skip, ...setup }] of Object.entries(setups)) {
    test(name, { skip }, (t) => runSuite(t, { suite: "messages", ...setup }));
  }
});
