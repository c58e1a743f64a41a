import type { Transfers } from "../transfer/transfers.js";
import type { Layout, Stripe } from "./storage.js";

/** Copies every stale stripe of the layouts: in one launch for each device that sends, and one for each that collects. */
export function refreshHalos(transfers: Transfers, layouts: Iterable<Layout>): void {
  for (const fromMailboxes of [false, true]) {
    const stale: Stripe[] = [];
    for (const { stripes } of layouts) {
      for (const stripe of stripes) if (stripe.stale && fromMailboxes === !stripe.source.place) stale.push(stripe);
    }
    if (stale.length === 0) continue;
    transfers.copyAll(
      stale.map((stripe) => stripe.target),
      stale.map((stripe) => stripe.source),
    );
    markFresh(stale);
  }
}

export function markFresh(stripes: readonly Stripe[]): void {
  for (const stripe of stripes) stripe.stale = false;
}
