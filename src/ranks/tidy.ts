export const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const duties = new Set<() => void>();

/** Runs `work`, and `tidy` if the process exits or a signal such as Ctrl-C ends it before that has settled. */
export async function tidyIfCutShort<Result>(tidy: () => void, work: () => Promise<Result>): Promise<Result> {
  duties.add(tidy);
  listen();
  try {
    return await work();
  } finally {
    duties.delete(tidy);
    listen();
  }
}

function listen(): void {
  process.off("exit", tidyAll);
  for (const signal of ENDING_SIGNALS) process.off(signal, onSignal);
  if (duties.size === 0) return;
  process.on("exit", tidyAll);
  // First, and gone as it is called, so that the program's own listeners cannot tell that it was there.
  for (const signal of ENDING_SIGNALS) process.prependOnceListener(signal, onSignal);
}

function onSignal(signal: NodeJS.Signals): void {
  if (process.listenerCount(signal) > 0) {
    queueMicrotask(listen);
    return;
  }
  tidyAll();
  process.kill(process.pid, signal);
}

function tidyAll(): void {
  for (const tidy of duties) tidy();
}
