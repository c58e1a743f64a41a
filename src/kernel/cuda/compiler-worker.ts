import { workerData } from "node:worker_threads";
import { asFerryError } from "../../base/errors.js";
import { behindShield } from "../../base/shield.js";
import { type CompileJob, compile } from "./compile.js";
import type { Connection, Reply } from "./compiler-thread.js";

const { port, shield }: Connection = workerData;
const reply = (message: Reply): void => port.postMessage(message);

function answer(job: CompileJob): void {
  try {
    reply({ kind: "compiled", output: compile(job) });
  } catch (error) {
    const { code, message } = asFerryError(error, "KERNEL_COMPILE", `Compiling ${job.name} failed`);
    reply({ kind: "failed", code, message });
  }
}

process.on("exit", () => reply({ kind: "stopped" }));
port.on("message", (job: CompileJob) => behindShield(shield, () => answer(job)));
reply({ kind: "started" });
