import { type Body, contains, type Expression } from "../language/tree.js";
import type { RegisterType } from "./assembly.js";
import { Evaluator } from "./evaluator.js";

const COSTLY_OPERATORS = new Set(["/", "%", "sqrt", "twoOverPiDigit"]);
const EFFECTS = new Set(["assign", "load", "store", "atomic", "call"]);

/** Whether computing it for nothing does no harm, and costs less than a branch. */
export function isHarmless(node: Expression): boolean {
  return !contains(
    node,
    (part) => EFFECTS.has(part.kind) || (part.kind === "operation" && COSTLY_OPERATORS.has(part.operator)),
  );
}

/** Control flow as jumps, which can express any procedure. */
export abstract class Branching extends Evaluator {
  private readonly ends = new Map<number, string>();

  protected assign(local: number, register: string): void {
    const target = this.local(local);
    this.asm.emit(`mov.${target.type}`, target.register, register);
  }

  protected branch(test: string, yes: () => void, no: () => void): void {
    const { asm } = this;
    const [otherwise, end] = [asm.label(), asm.label()];
    asm.emit(`@!${test} bra`, otherwise);
    yes();
    asm.emit("bra", end);
    asm.place(otherwise);
    no();
    asm.place(end);
  }

  protected choose(
    { operands: [test, yes, no] }: Expression,
    type: RegisterType,
    arm: (node: Expression) => string,
  ): string {
    if (isHarmless(yes) && isHarmless(no)) return this.select(type, this.test(test), arm(yes), arm(no));
    const result = this.asm.register(type);
    const take = (alternative: Expression) => () => this.asm.emit(`mov.${type}`, result, arm(alternative));
    this.branch(this.test(test), take(yes), take(no));
    return result;
  }

  protected block(label: number, body: Body): void {
    const end = this.asm.label();
    this.ends.set(label, end);
    this.run(body);
    this.asm.place(end);
  }

  protected exit(label: number): void {
    this.asm.emit("bra", this.ends.get(label) as string);
  }

  protected loop(body: Body): void {
    const start = this.asm.label();
    this.asm.place(start);
    this.run(body);
    this.asm.emit("bra", start);
  }
}
