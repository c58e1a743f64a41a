import { forgetSoon } from "../collector.js";
import type { Layout, Stripe } from "../storage.js";
import { type Call, repeats } from "./call.js";
import type { Share } from "./share.js";

/** How a launch is run. */
export interface Plan {
  readonly call: Call;
  readonly shares: readonly Share[];
  readonly halos: HaloPlan | undefined;
}

export interface HaloPlan {
  /** To be refreshed beforehand. */
  readonly layoutsRead: readonly Layout[];
  /** A kernel stores into these only while they are fresh, so a plan is kept and used again only then. */
  readonly stripesWritten: readonly Stripe[];
  /** Those that the kernel does store into, and so leaves fresh. */
  readonly mirrored: readonly Stripe[];
}

const PLANS_PER_KERNEL = 8;

/** The plans of recent launches, for loops that repeat them with at most their scalars changed. */
export class Plans {
  private readonly byKernel = new Map<unknown, Plan[]>();

  /** Takes what `launch` was given, unchecked. */
  find(kernel: unknown, lengths: unknown, args: unknown): Plan | undefined {
    const plans = this.byKernel.get(kernel);
    if (!plans) return undefined;
    for (const plan of plans) if (repeats(plan.call, lengths, args)) return findsHalosFresh(plan) ? plan : undefined;
    return undefined;
  }

  /** Before the plan is run. */
  keep(plan: Plan): void {
    if (!findsHalosFresh(plan)) return;
    if (this.byKernel.size === 0) forgetSoon(this);
    const plans = this.byKernel.get(plan.call.kernel);
    if (!plans) this.byKernel.set(plan.call.kernel, [plan]);
    else if (plans.push(plan) > PLANS_PER_KERNEL) plans.shift();
  }

  forget(): void {
    this.byKernel.clear();
  }
}

function findsHalosFresh({ halos }: Plan): boolean {
  if (halos) for (const stripe of halos.stripesWritten) if (stripe.stale) return false;
  return true;
}
