import { constants } from "node:os";
import { ENDING_SIGNALS } from "../ranks/tidy.js";

export { ENDING_SIGNALS };

/** The exit code that shells give a process that a signal ended. */
export function exitCodeFor(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Makes Ctrl-C an ordinary exit, so that "exit" listeners run. A program that handles the signal itself still does. */
export function exitOnSignals(): void {
  for (const signal of ENDING_SIGNALS) {
    process.on(signal, () => {
      if (process.listenerCount(signal) === 1) process.exit(exitCodeFor(signal));
    });
  }
}
