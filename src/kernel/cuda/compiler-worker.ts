import { type MessagePort, workerData } from "node:worker_threads";
import { asFerryError } from "../../base/errors.js";
import { type CompileJob, compile } from "./compile.js";
import type { Reply } from "./compiler-thread.js";

const port: MessagePort = workerData;
const reply = (message: Reply): void => port.postMessage(message);

process.on("exit", () => reply({ kind: "stopped" }));
port.on("message", (job: CompileJob) => {
  try {
    reply({ kind: "compiled", output: compile(job) });
  } catch (error) {
    const { code, message } = asFerryError(error, "KERNEL_COMPILE", `Compiling ${job.name} failed`);
    reply({ kind: "failed", code, message });
  }
});
reply({ kind: "started" });
