import type { Transfers } from "../transfer/transfers.js";
import type { Layout, Stripe } from "./storage.js";

/** Copies every stale stripe of the layouts: in one launch for each device that sends, and one for each that collects. */
export function refreshHalos(transfers: Transfers, layouts: Iterable<Layout>): void {
  for (const { stripes } of layouts) {
    if (!stripes.some(isStale)) continue;
    copyStale(transfers, layouts, false);
    copyStale(transfers, layouts, true);
    return;
  }
}

function isStale(stripe: Stripe): boolean {
  return stripe.stale;
}

function copyStale(transfers: Transfers, layouts: Iterable<Layout>, fromMailboxes: boolean): void {
  const stale: Stripe[] = [];
  for (const { stripes } of layouts) {
    for (const stripe of stripes) if (stripe.stale && fromMailboxes === !stripe.source.place) stale.push(stripe);
  }
  transfers.copyAll(
    stale.map((stripe) => stripe.target),
    stale.map((stripe) => stripe.source),
  );
  markFresh(stale);
}

export function markFresh(stripes: readonly Stripe[]): void {
  for (const stripe of stripes) stripe.stale = false;
}
