import type { Facts } from "../analysis/analyze.js";
import {
  type Body,
  type Expression,
  type ExpressionOf,
  expressionsOf,
  type Procedure,
  statementsOf,
} from "../language/tree.js";
import { owned, readable, type Stretch, unmirrored } from "../slots.js";
import type { RegisterType, Value } from "./assembly.js";
import { Evaluator, type Input } from "./evaluator.js";
import type { Frame } from "./frame.js";

/** Larger kernels keep enough work in flight with one index a thread. */
const MAX_EXPRESSIONS = 250;

/** Whether a kernel is small and straight, and would not notice its stores being left to the end. */
export function canSpeculate({ body }: Procedure): boolean {
  const expressions = expressionsOf(body);
  if (expressions.length > MAX_EXPRESSIONS || statementsOf(body).some(({ kind }) => kind === "loop")) return false;
  const written = new Set<number>();
  return expressions.every((node) => {
    if (node.kind === "store") written.add(node.array);
    return node.kind === "load" ? !written.has(node.array) : node.kind !== "call" && node.kind !== "atomic";
  });
}

/**
 * Runs one index with predicates in place of jumps, and with no effect until `commit`. Several of these in a row are
 * one basic block, so all their loads are in flight at once. An access that is at all unusual only sets `troubled`,
 * and the thread starts again on the careful path.
 */
export class Speculative extends Evaluator {
  troubled = this.asm.logic("mov", 0);
  /** Whether control would be here. */
  private active = this.asm.logic("mov", 1);
  private readonly exited = new Map<number, string>();
  private readonly stores: (() => void)[] = [];

  constructor(
    private readonly frame: Frame,
    facts: Facts,
    private readonly indices: readonly Value[],
  ) {
    super(frame.asm, facts);
  }

  commit(): void {
    for (const store of this.stores) store();
  }

  protected input(node: Input): Value {
    return this.frame.input(node, this.indices);
  }

  protected load({ array, operands: [index] }: ExpressionOf<"load">): Value {
    const { address, inside } = this.access(array, this.value(index, true), readable(array));
    return this.frame.load(array, address, `@${this.asm.logic("and", this.active, inside)} `);
  }

  protected store({ array, operands: [index, value] }: ExpressionOf<"store">): void {
    const { frame } = this;
    const [given, element] = [this.value(index, true), frame.element(array, value, this)];
    const { address } = this.access(array, given, frame.form.windowed ? unmirrored(array) : owned(array));
    const { active } = this;
    this.stores.push(() => frame.store(array, address, element, `@${active} `));
  }

  private access(array: number, given: Value, stretch: Stretch): { address: string; inside: string } {
    const { asm, frame } = this;
    const position = frame.position(given);
    const inside = frame.inside(position, stretch);
    this.troubled = asm.logic("or", this.troubled, asm.logic("and", this.active, asm.logic("not", inside)));
    return { address: frame.address(array, position, stretch), inside };
  }

  protected assign({ type, register: local }: Value, register: string): void {
    this.asm.emit(`@${this.active} mov.${type}`, local, register);
  }

  protected branch(test: string, yes: () => void, no: () => void): void {
    const { asm, active } = this;
    const arm = (holds: string, emit: () => void) => {
      const entered = asm.logic("and", active, holds);
      this.active = entered;
      emit();
      return { left: this.active, whole: this.active === entered };
    };
    const [first, second] = [arm(test, yes), arm(asm.logic("not", test), no)];
    this.active = first.whole && second.whole ? active : asm.logic("or", first.left, second.left);
  }

  protected choose(
    { operands: [test, yes, no] }: Expression,
    type: RegisterType,
    arm: (node: Expression) => string,
  ): string {
    const holds = this.test(test);
    const results: string[] = [];
    this.branch(
      holds,
      () => results.push(arm(yes)),
      () => results.push(arm(no)),
    );
    return this.select(type, holds, results[0], results[1]);
  }

  protected block(label: number, body: Body): void {
    this.run(body);
    this.active = this.activeOrExited(label);
  }

  protected exit(label: number): void {
    this.exited.set(label, this.activeOrExited(label));
    this.active = this.asm.logic("mov", 0);
  }

  private activeOrExited(label: number): string {
    const exited = this.exited.get(label);
    return exited ? this.asm.logic("or", this.active, exited) : this.active;
  }

  protected atomic(): never {
    throw new Error("canSpeculate admits no atomics");
  }

  protected loop(): never {
    throw new Error("canSpeculate admits no loops");
  }
}
