import { FerryError } from "../base/errors.js";
import { errorFrom, failureOf, type Standstill } from "./control/messages.js";
import type { Post } from "./control/post.js";

const MOST_RANKS_DESCRIBED = 8;

/** A call that waits for other ranks. */
export interface Wait {
  readonly ranks: readonly number[];
  /** For example "send to rank 1". */
  readonly doing: string;
  readonly signal: AbortSignal | undefined;
  /** Ends it, unless another rank already counts on it. */
  cancel(failure: FerryError): void;
}

/**
 * A rank with nothing to do but wait tells the others. Where some ranks wait only for each other and no message between
 * them is still on its way, the lowest of them ends the waits of all.
 */
export function watchForDeadlock(post: Post, waits: () => Wait[]): void {
  const reports: (Standstill | undefined)[] = [];
  const cancelAll = (failure: FerryError): void => {
    reports.length = 0;
    // Newest first, since ending a call can start the one queued behind it.
    for (const wait of waits().reverse()) wait.cancel(failure);
    post.wake();
  };
  post.on("standstill", (report, from) => {
    reports[from] = report;
  });
  post.on("deadlock", ({ failure }, from) => cancelAll(errorFrom(from, failure)));

  post.vigil.onNothingElse = () => {
    const pending = waits();
    // The timer of `AbortSignal.timeout` does not count as something to wake for, but it will end the wait.
    if (pending.length === 0 || pending.some((wait) => wait.signal)) return;
    const report = {
      waitsFor: [...new Set(pending.flatMap((wait) => wait.ranks))],
      sent: [...post.sent],
      received: [...post.received],
      doing: pending[0].doing,
    };
    if (JSON.stringify(report) !== JSON.stringify(reports[post.rank])) post.sendToOthers("standstill", report);
    reports[post.rank] = report;
    const knot = knotAround(post.rank, reports);
    if (knot?.[0] !== post.rank) return;
    const failure = explain(knot, reports as Standstill[]);
    for (const rank of knot.slice(1)) post.send(rank, "deadlock", { failure: failureOf(failure) });
    cancelAll(failure);
  };
}

/** The ranks, in order, that `rank` waits for at any remove, if each of them waits for it in turn. */
function knotAround(rank: number, reports: readonly (Standstill | undefined)[]): number[] | undefined {
  const awaitedBy = (first: number): Set<number> => {
    const ranks = new Set(reports[first]?.waitsFor);
    for (const other of ranks) for (const next of reports[other]?.waitsFor ?? []) ranks.add(next);
    return ranks;
  };
  const knot = [...awaitedBy(rank)].sort((a, b) => a - b);
  const isStill = (from: number): boolean =>
    knot.every((to) => reports[from]?.sent[to] === reports[to]?.received[from]);
  return knot.every((other) => awaitedBy(other).has(rank) && isStill(other)) ? knot : undefined;
}

function explain(knot: readonly number[], reports: readonly Standstill[]): FerryError {
  const waits = knot.slice(0, MOST_RANKS_DESCRIBED).map((rank) => `Rank ${rank} waits in ${reports[rank].doing}.`);
  return new FerryError(
    "DEADLOCK",
    `${waits.join(" ")} None of these calls can be matched, and those ranks have nothing else to do. ` +
      "Check the ranks and tags, and use sendRecv or make both calls before awaiting either.",
  );
}
