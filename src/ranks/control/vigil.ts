const PROBE_EVERY_MS = 100;
const PROBE_FOR_MS = 5;

/** A rank that waits in two worlds may be woken by either, so neither can say that it has nothing else. */
const sleepers = new Set<Vigil>();

/**
 * Keeps a sleeping rank alive, and finds out whether it has anything else to wake for. A rank with a timer, a socket
 * or a file operation pending may yet make the call that another waits for; one whose event loop is empty will not.
 */
export class Vigil {
  onNothingElse: (() => void) | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private endProbe: (() => void) | undefined = undefined;
  private nextProbe = 0;

  constructor(
    private readonly napMs: number,
    private readonly onNap: () => void,
  ) {}

  begin(): void {
    for (const other of sleepers) other.endProbe?.();
    sleepers.add(this);
    this.nextProbe = performance.now() + PROBE_EVERY_MS;
    this.timer = setInterval(() => {
      this.onNap();
      if (sleepers.size > 1) return;
      if (this.timer && !this.endProbe && performance.now() >= this.nextProbe) this.probe(this.timer);
    }, this.napMs);
  }

  end(): void {
    sleepers.delete(this);
    this.endProbe?.();
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** Node says that its loop is empty only by `beforeExit`. The program is not ending, so no one else may hear it. */
  private probe(timer: NodeJS.Timeout): void {
    const others = process.rawListeners("beforeExit") as (() => void)[];
    const onEmpty = (): void => {
      endProbe();
      this.onNothingElse?.();
    };
    const endProbe = (): void => {
      this.endProbe = undefined;
      this.nextProbe = performance.now() + PROBE_EVERY_MS;
      clearTimeout(limit);
      timer.ref();
      process.off("beforeExit", onEmpty);
      for (const listener of others.reverse()) process.prependListener("beforeExit", listener);
    };
    const limit = setTimeout(endProbe, PROBE_FOR_MS).unref();
    this.endProbe = endProbe;
    process.removeAllListeners("beforeExit").on("beforeExit", onEmpty);
    timer.unref();
  }
}
