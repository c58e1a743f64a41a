import { analyze, type Facts, NO_ASSUMPTIONS } from "../analysis/analyze.js";
import { routineTree } from "../compile.js";
import { RESULT } from "../language/tree.js";
import { TWO_OVER_PI } from "../math/intrinsics.js";
import { ROUTINES } from "../math/library.js";
import { Assembly, type Value } from "./assembly.js";
import { Branching } from "./branching.js";
import type { Input } from "./evaluator.js";
import { writeRemainder } from "./numbers.js";

class RoutineBody extends Branching {
  constructor(
    asm: Assembly,
    facts: Facts,
    private readonly operands: readonly string[],
  ) {
    super(asm, facts);
  }

  protected input({ position }: Input): Value {
    return { type: "f64", register: this.operands[position] };
  }

  protected load(): never {
    throw new Error("Math routines have no arrays");
  }

  protected store = this.load;
  protected atomic = this.load;
}

const functions = new Map<string, { text: string; callees: ReadonlySet<string> }>();

function writeBody(asm: Assembly, name: string, operands: string[]): string {
  if (name === "remainder") return writeRemainder(asm, operands[0], operands[1]);
  const tree = routineTree(name);
  const body = new RoutineBody(asm, analyze(tree, NO_ASSUMPTIONS), operands);
  body.run(tree.body);
  return asm.convert(body.local(RESULT), "f64");
}

function functionFor(name: string) {
  let written = functions.get(name);
  if (!written) {
    const asm = new Assembly();
    const operands = Array.from({ length: ROUTINES[name]?.length ?? 2 }, (_, k) => `%in${k}`);
    asm.emit("mov.f64", "%out", writeBody(asm, name, operands));
    const header = `.func (.reg .f64 %out) gpuferry_${name}(${operands.map((operand) => `.reg .f64 ${operand}`).join(", ")})`;
    written = { text: asm.text(header), callees: asm.callees };
    functions.set(name, written);
  }
  return written;
}

/** The definitions that some calls need, each before its first use. */
export function definitionsFor(callees: ReadonlySet<string>): string[] {
  const needed = new Set<string>();
  const add = (name: string): void => {
    if (needed.has(name)) return;
    functionFor(name).callees.forEach(add);
    needed.add(name);
  };
  callees.forEach(add);
  const table = `.const .align 4 .s32 gpuferry_twoOverPi[${TWO_OVER_PI.length}] = {${TWO_OVER_PI.join(", ")}};`;
  return [...(needed.has("sineFar") ? [table] : []), ...[...needed].map((name) => functionFor(name).text)];
}
