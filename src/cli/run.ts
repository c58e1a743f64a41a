import { hasCode } from "../base/errors.js";
import { spawn } from "../index.js";
import { ENDING_SIGNALS, exitCodeFor } from "./signals.js";

interface Flags {
  readonly ranks: number;
  readonly threads?: boolean;
}

export async function run(file: string, args: readonly string[], { ranks, threads }: Flags): Promise<void> {
  // A signal becomes an abort, so that spawn ends the ranks and removes the job's sockets before this process goes.
  const interruption = new AbortController();
  const { signal } = interruption;
  for (const name of ENDING_SIGNALS) process.on(name, () => interruption.abort(name));
  try {
    await spawn(ranks, file, { threads, args, signal });
  } catch (error) {
    if (signal.aborted) {
      process.exitCode = exitCodeFor(signal.reason);
      return;
    }
    // A process prints what it threw, and a thread does not.
    if (threads && hasCode(error, "RANK_FAILED") && error.cause) console.error(error.cause);
    throw error;
  }
}
