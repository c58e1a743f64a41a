import type { FerryError } from "../base/errors.js";

/** Only the first is ever thrown, so a loop that fails without end need not keep them all. */
const MOST_KEPT = 1024;

const unreported = new Set<Failures>();

/** A program must not end well when work of its own failed and it never heard. */
function throwUnseen(): void {
  for (const failures of unreported) {
    const failure = failures.takeUnseen();
    if (failure) throw failure;
  }
}

/** The failures that no call has reported yet. */
export class Failures {
  private readonly unseen = new Set<FerryError>();
  private readonly seen = new WeakSet<FerryError>();

  add(failure: FerryError): void {
    if (this.seen.has(failure) || this.unseen.size >= MOST_KEPT) return;
    this.unseen.add(failure);
    if (unreported.size === 0) process.on("beforeExit", throwUnseen);
    unreported.add(this);
  }

  markSeen(failure: FerryError): void {
    this.seen.add(failure);
    this.unseen.delete(failure);
    if (this.unseen.size === 0 && unreported.delete(this) && unreported.size === 0) {
      process.off("beforeExit", throwUnseen);
    }
  }

  /** Returns the first, and counts them all as seen. */
  takeUnseen(): FerryError | undefined {
    const [first] = this.unseen;
    for (const failure of this.unseen) this.markSeen(failure);
    return first;
  }
}
