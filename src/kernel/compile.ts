import { lazy } from "../base/native.js";
import { analyze, NO_ASSUMPTIONS } from "./analysis/analyze.js";
import { isIntegerIn, SAFE_INTEGERS } from "./analysis/range.js";
import { fold } from "./language/fold.js";
import type { Surroundings } from "./language/names.js";
import { roundToSingle } from "./language/single.js";
import { Source } from "./language/source.js";
import { lower } from "./language/statements.js";
import { expressionsOf, type Procedure } from "./language/tree.js";
import { INTRINSICS, ROUTINES, type Routine } from "./math/library.js";

export type Precision = "f32" | "f64";

function checkAssigned(procedure: Procedure, source: Source): void {
  const { unassigned } = analyze(procedure, NO_ASSUMPTIONS);
  if (unassigned)
    source.refuse(unassigned.site, "This variable may have no value here. Give it one where it is declared.");
}

/** BigInt() throws on a fraction, which a kernel cannot do. */
function checkBigInts(procedure: Procedure, source: Source): void {
  const conversions = expressionsOf(procedure.body).filter(
    (node) => node.kind === "operation" && node.operator === "BigInt",
  );
  if (conversions.length === 0) return;
  const facts = analyze(procedure, NO_ASSUMPTIONS);
  const doubtful = conversions.find((node) => !isIntegerIn(facts.of(node.operands[0]), SAFE_INTEGERS));
  if (doubtful) {
    source.refuse(
      doubtful.site,
      "BigInt() needs what is sure to be a safe integer. Write BigInt(x | 0) or BigInt(x >>> 0).",
    );
  }
}

/** From a function to the typed tree that both back ends take. Throws "KERNEL_LANGUAGE". */
export function compile(
  name: string,
  fn: (...args: never[]) => unknown,
  surroundings: Surroundings,
  precision: Precision,
): Procedure {
  const source = new Source(name, fn);
  const lowered = lower(source, surroundings);
  checkAssigned(lowered, source);
  const procedure = precision === "f32" ? roundToSingle(fold(lowered), source) : fold(lowered);
  checkBigInts(procedure, source);
  return procedure;
}

const routineTrees = new Map<string, Procedure>();

/** The name by which other routines call it, even after a bundler has changed that. */
function nameInSource(routine: Routine): string {
  return String(routine).replace(/^function\s*|\s*\(.*/gs, "");
}

/** What gpuferry's own routines and kernels may call. */
export const ownRoutines: () => ReadonlyMap<string, string> = lazy(
  () => new Map(Object.entries({ ...ROUTINES, ...INTRINSICS }).map(([key, fn]) => [nameInSource(fn), key])),
);

export function routineTree(name: string): Procedure {
  let tree = routineTrees.get(name);
  if (!tree) {
    const surroundings = { parameters: [], constants: new Map(), routines: ownRoutines(), isRoutine: true };
    tree = compile(`Math.${name}`, ROUTINES[name], surroundings, "f64");
    routineTrees.set(name, tree);
  }
  return tree;
}
