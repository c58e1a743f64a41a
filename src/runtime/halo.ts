import type { Transfers } from "../transfer/transfers.js";
import type { Layout, Stripe } from "./storage.js";

/** Copies every stale stripe of the layouts, all those of one device in one launch. */
export function refreshHalos(transfers: Transfers, layouts: Iterable<Layout>): void {
  const stale: Stripe[] = [];
  for (const layout of layouts) for (const stripe of layout.stripes) if (stripe.stale) stale.push(stripe);
  if (stale.length === 0) return;
  transfers.copyAll(
    stale.map((stripe) => stripe.target),
    stale.map((stripe) => stripe.source),
  );
  markFresh(stale);
}

export function markFresh(stripes: readonly Stripe[]): void {
  for (const stripe of stripes) stripe.stale = false;
}
