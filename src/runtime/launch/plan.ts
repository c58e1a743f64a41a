import type { Program } from "../../kernel/program.js";
import { forgetSoon } from "../collector.js";
import type { Layout, Stripe } from "../storage.js";
import type { Call } from "./call.js";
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
  private readonly byProgram = new Map<Program, Plan[]>();

  find(call: Call): Plan | undefined {
    const plans = this.byProgram.get(call.program);
    if (plans) for (const plan of plans) if (isAlike(plan.call, call)) return findsHalosFresh(plan) ? plan : undefined;
    return undefined;
  }

  /** Before the plan is run. */
  keep(plan: Plan): void {
    if (!findsHalosFresh(plan)) return;
    if (this.byProgram.size === 0) forgetSoon(this);
    const plans = this.byProgram.get(plan.call.program);
    if (!plans) this.byProgram.set(plan.call.program, [plan]);
    else if (plans.push(plan) > PLANS_PER_KERNEL) plans.shift();
  }

  forget(): void {
    this.byProgram.clear();
  }
}

function findsHalosFresh({ halos }: Plan): boolean {
  if (halos) for (const stripe of halos.stripesWritten) if (stripe.stale) return false;
  return true;
}

function isAlike(known: Call, call: Call): boolean {
  const { values, extent } = call;
  for (let index = 0; index < values.length; index++) {
    if (typeof values[index] !== "number" && values[index] !== known.values[index]) return false;
  }
  return (
    isSameList(extent, known.extent) &&
    call.device === known.device &&
    call.sharedMemory === known.sharedMemory &&
    (call.block === known.block || isSameList(call.block ?? [], known.block ?? []))
  );
}

function isSameList(left: readonly number[], right: readonly number[]): boolean {
  for (let index = 0; index < left.length; index++) if (left[index] !== right[index]) return false;
  return left.length === right.length;
}
