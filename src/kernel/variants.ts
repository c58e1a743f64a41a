import type { KernelImage } from "../driver/command.js";
import { type Assumptions, analyze, NO_ASSUMPTIONS } from "./analysis/analyze.js";
import { INT32_MAX, integers, type Range } from "./analysis/range.js";
import { hostImage } from "./host/image.js";
import { expressionsOf, type Procedure } from "./language/tree.js";
import type { ArrayWindow, LaunchPlan } from "./program.js";
import { ENTRY, THREADS_PER_BLOCK, writeModule } from "./ptx/entry.js";
import type { Form } from "./ptx/frame.js";
import { canSpeculate } from "./ptx/speculative.js";
import { type Gather, Slots } from "./slots.js";

/** A kernel compiled for some of its launches. */
export interface Variant {
  readonly image: KernelImage;
  readonly gather: Gather;
  readonly itemsPerBlock: number;
}

type Kind = Omit<Form, "lanes">;

/** Which launches a variant was found to be right for. */
interface Match extends Kind, Assumptions {
  readonly variant: Variant;
}

/** For kernels that can speculate. More gain little on large launches, and cost latency on small ones. */
const LANES = 2;
/** Leaves room for the threads past the last item. */
const MAX_NARROW = INT32_MAX - 2 * LANES * THREADS_PER_BLOCK;
const MAX_MATCHES = 32;
/** Each costs a compilation in the driver. Past this many, new launches get code that assumes nothing of their sizes. */
const MAX_SPECIALIZED = 12;

/** The integers of this sign up to the next power of two. Most such ranges lead to the same code. */
function rangeAround(value: number): Range {
  let limit = 4;
  while (limit < Math.abs(value)) limit *= 2;
  const max = Math.min(limit, value <= INT32_MAX ? INT32_MAX : Number.MAX_SAFE_INTEGER);
  return integers(value < 0 ? -limit : Math.min(value, 1), max);
}

function holds(range: Range | undefined, value: number): boolean {
  return range === undefined || (value >= range.min && value <= range.max);
}

function sizeOf(argument: ArrayWindow | number): number {
  return typeof argument === "number" ? argument : argument.length;
}

/** Chooses the code for each launch, and writes it when it is first needed. */
export class Variants {
  private readonly arrays: number[] = [];
  /** The integer scalars, and the arrays whose length the kernel uses. */
  private readonly sized: number[] = [];
  private readonly matches: Match[] = [];
  private readonly byCode = new Map<string, Variant>();
  private readonly hosts: Variant[] = [];

  constructor(private readonly procedure: Procedure) {
    const measured = expressionsOf(procedure.body).flatMap((node) => (node.kind === "length" ? [node.position] : []));
    procedure.parameters.forEach((parameter, position) => {
      if (parameter.kind !== "scalar") this.arrays.push(position);
      const isInteger = parameter.kind === "scalar" && !parameter.type.startsWith("f");
      if (isInteger || measured.includes(position)) this.sized.push(position);
    });
  }

  choose(plan: LaunchPlan, items: number): Variant {
    const axes = plan.extent.length;
    let wide = items > MAX_NARROW || plan.extent[0] > MAX_NARROW;
    let windowed = false;
    let periodic = false;
    for (const position of this.arrays) {
      const { readBegin, readEnd, ownBegin, ownEnd, period, mirrors } = plan.args[position] as ArrayWindow;
      windowed ||= readBegin !== 0 || ownBegin !== 0 || period !== 0 || mirrors.length > 0;
      periodic ||= period !== 0;
      // Within this limit, no 32-bit index that is outside the window can overflow its way in.
      wide ||= readEnd - Math.min(readBegin, 0) + period > MAX_NARROW || ownEnd > MAX_NARROW;
    }
    if (plan.backend === "cpu") return this.forCpu(axes, windowed);
    for (const match of this.matches) {
      const sameWindows = match.windowed === windowed && match.periodic === periodic && match.wide === wide;
      if (sameWindows && match.axes === axes && this.covers(match, plan)) return match.variant;
    }
    return this.addMatch({ axes, windowed, periodic, wide }, plan);
  }

  private forCpu(axes: number, windowed: boolean): Variant {
    const key = 2 * axes + Number(windowed);
    if (this.hosts[key] === undefined) {
      const slots = new Slots("f64");
      const image = hostImage(this.procedure, axes, windowed, slots);
      this.hosts[key] = { image, gather: slots.gatherer(), itemsPerBlock: THREADS_PER_BLOCK };
    }
    return this.hosts[key];
  }

  private covers({ extent, scalars }: Assumptions, plan: LaunchPlan): boolean {
    for (let axis = 0; axis < extent.length; axis++) if (!holds(extent[axis], plan.extent[axis])) return false;
    for (const position of this.sized) if (!holds(scalars[position], sizeOf(plan.args[position]))) return false;
    return true;
  }

  private addMatch(form: Kind, plan: LaunchPlan): Variant {
    const extent = plan.extent.map(rangeAround);
    const scalars = plan.args.map((value, k) => (this.sized.includes(k) ? rangeAround(sizeOf(value)) : undefined));
    const variant =
      this.variantFor(form, { extent, scalars }, this.byCode.size < MAX_SPECIALIZED) ??
      (this.variantFor(form, NO_ASSUMPTIONS, true) as Variant);
    const { axes, windowed, periodic, wide } = form;
    if (this.matches.unshift({ axes, windowed, periodic, wide, extent, scalars, variant }) > MAX_MATCHES)
      this.matches.pop();
    return variant;
  }

  private variantFor(form: Kind, assumptions: Assumptions, mayAdd: boolean): Variant | undefined {
    const slots = new Slots("i64");
    const facts = analyze(this.procedure, assumptions);
    const lanes = canSpeculate(this.procedure, facts) ? LANES : 1;
    const code = writeModule(this.procedure, facts, { ...form, lanes }, slots);
    const key = `${code}${slots.expressions}`;
    if (mayAdd && !this.byCode.has(key)) {
      const image = { entry: ENTRY, parameters: slots.types, code: () => code };
      this.byCode.set(key, { image, gather: slots.gatherer(), itemsPerBlock: THREADS_PER_BLOCK * lanes });
    }
    return this.byCode.get(key);
  }
}
