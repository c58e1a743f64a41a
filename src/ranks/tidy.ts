import { setImmediate as nextTurn } from "node:timers/promises";
import { keepHandler } from "./signal-handlers.js";

export const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const duties = new Set<() => void>();
let catchers = 0;
let restorers: (() => void)[] = [];

/** Runs `work`, and `tidy` if the process exits, or a caught signal ends it, before that has settled. */
export async function tidyIfCutShort<Result>(tidy: () => void, work: () => Promise<Result>): Promise<Result> {
  if (duties.size === 0) process.on("exit", tidyAll);
  duties.add(tidy);
  try {
    return await work();
  } finally {
    duties.delete(tidy);
    if (duties.size === 0) process.off("exit", tidyAll);
  }
}

/**
 * Has signals such as Ctrl-C tidy first, until the result is called. Keep that short: meanwhile they cannot end a
 * program whose event loop does not turn.
 */
export function catchSignals(): () => Promise<void> {
  if (catchers++ === 0) restorers = ENDING_SIGNALS.map(keepHandler);
  listen();
  return async () => {
    // Node forgets a signal whose listener goes before the loop has polled, which it does between two such turns.
    await nextTurn();
    await nextTurn();
    if (--catchers === 0) stopListening();
  };
}

function stopListening(): void {
  for (const signal of ENDING_SIGNALS) process.off(signal, onSignal);
  for (const restore of restorers) restore();
}

function listen(): void {
  for (const signal of ENDING_SIGNALS) {
    // First, and gone as it is called, so that the program's own listeners cannot tell that it was there.
    if (!process.listeners(signal).includes(onSignal)) process.prependOnceListener(signal, onSignal);
  }
}

function onSignal(signal: NodeJS.Signals): void {
  if (process.listenerCount(signal) > 0) {
    queueMicrotask(listen);
    return;
  }
  tidyAll();
  stopListening();
  process.kill(process.pid, signal);
}

function tidyAll(): void {
  for (const tidy of duties) tidy();
}
