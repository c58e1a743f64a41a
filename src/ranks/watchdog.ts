// A thread that ends the process if starting MPI or NCCL outlasts the join timeout. Neither can be left behind.
import { writeSync } from "node:fs";
import { workerData } from "node:worker_threads";
import { koffi } from "../base/native.js";

const { done, timeoutMs, message } = workerData as { done: Int32Array; timeoutMs: number; message: string };

if (Atomics.wait(done, 0, 0, timeoutMs) === "timed-out") {
  writeSync(2, `FerryError [JOIN_TIMEOUT]: ${message}\n`);
  koffi().load(null).func("void _exit(int)")(1);
}
