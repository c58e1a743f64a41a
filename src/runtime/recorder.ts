import type { FerryError } from "../base/errors.js";
import type { Miss } from "../kernel/program.js";
import type { Block } from "../memory/block.js";
import type { Operation } from "../schedule/operation.js";
import type { Draft } from "../schedule/scheduler.js";
import { markFresh } from "./halo.js";
import type { MissExplainer, MissRecord } from "./miss-records.js";
import type { Layout, Lease, Storage, Stripe } from "./storage.js";

/** Collects what the calls inside `record` would have done, and all that it depends on. */
export class Recorder implements Draft, MissExplainer {
  readonly operations: Operation[] = [];
  readonly scratch: Block[] = [];
  readonly leases = new Set<Lease>();
  /** Kernels that were still compiling. */
  readonly compilations = new Set<Operation>();
  /** The recording takes these halos to be fresh when it starts, and leaves them fresh. */
  readonly layouts = new Set<Layout>();
  /** By tag. All of them report through the cell of `missCell`. */
  readonly launches: MissExplainer[] = [];
  missCell: MissRecord | undefined = undefined;
  private readonly wasStale = new Map<Stripe, boolean>();

  use({ lease, layout }: Storage): void {
    if (this.leases.has(lease)) return;
    this.leases.add(lease);
    lease.hold();
    for (const stripe of layout?.stripes ?? []) this.wasStale.set(stripe, stripe.stale);
    markFresh(layout?.stripes ?? []);
  }

  /** Nothing has run, so halos are as they were before. */
  restoreHalos(): void {
    for (const [stripe, stale] of this.wasStale) stripe.stale = stale;
  }

  explain(miss: Miss): FerryError {
    return this.launches[miss.tag].explain(miss);
  }
}
