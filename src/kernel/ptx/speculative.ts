import type { Facts } from "../analysis/analyze.js";
import { isIntegerIn, SAFE_INTEGERS } from "../analysis/range.js";
import {
  type Body,
  type Expression,
  type ExpressionOf,
  expressionsOf,
  type Procedure,
  statementsOf,
} from "../language/tree.js";
import { owned, periodOf, readable, unmirrored } from "../slots.js";
import type { RegisterType, Value } from "./assembly.js";
import { Evaluator, type Input } from "./evaluator.js";
import type { Frame, Position } from "./frame.js";
import type { Stages } from "./stages.js";

/** Larger kernels keep enough work in flight with one index a thread. */
const MAX_EXPRESSIONS = 250;

/** Whether a kernel is small and straight, and would not notice its stores being left to the end. */
export function canSpeculate({ body }: Procedure, facts: Facts): boolean {
  const expressions = expressionsOf(body);
  if (expressions.length > MAX_EXPRESSIONS || statementsOf(body).some(({ kind }) => kind === "loop")) return false;
  const written = new Set<number>();
  return expressions.every((node) => {
    if (node.kind === "store") written.add(node.array);
    if (node.kind === "load") return !written.has(node.array);
    if (node.kind !== "operation") return node.kind !== "call" && node.kind !== "atomic";
    // The remainder of anything but integers is a call.
    return node.operator !== "%" || node.operands.every((operand) => isIntegerIn(facts.of(operand), SAFE_INTEGERS));
  });
}

/**
 * Runs one index without jumps, and with no effect until `commit`: it computes both arms of every branch, and selects.
 * So the loads of several indices can be in flight at once. What an access cannot handle fails a condition of the
 * stages, and the thread starts again with code that handles more.
 */
abstract class Speculative extends Evaluator {
  /** Whether control would be here. */
  protected active: string;
  private readonly assigned = new Set<number>();
  private readonly exited = new Map<number, string>();
  private readonly stores: { array: number; address: string; element: string; condition: string }[] = [];

  /** `exists` is a predicate for this index being one of the launch's. */
  constructor(
    protected readonly frame: Frame<Stages>,
    facts: Facts,
    private readonly indices: readonly Value[],
    private readonly exists: string,
  ) {
    super(frame.asm, facts);
    this.active = exists;
  }

  protected abstract read(array: number, position: Position): Value;
  /** Each address to store at, with the predicate for doing so. */
  protected abstract destinations(array: number, position: Position): { address: string; condition: string }[];

  commit(frame: Frame): void {
    for (const { array, address, element, condition } of this.stores) frame.store(array, address, element, condition);
  }

  protected input(node: Input): Value {
    return this.frame.input(node, this.indices);
  }

  protected load({ array, operands: [index] }: ExpressionOf<"load">): Value {
    return this.read(array, this.frame.position(this.value(index, true)));
  }

  protected store({ array, operands: [index, value] }: ExpressionOf<"store">): void {
    const position = this.frame.position(this.value(index, true));
    const element = this.frame.element(array, value, this);
    for (const destination of this.destinations(array, position)) this.stores.push({ array, element, ...destination });
  }

  protected assign(local: number, register: string): void {
    const { type, register: old } = this.local(local);
    const replaces = this.active === this.exists || !this.assigned.has(local);
    this.locals.set(local, { type, register: replaces ? register : this.select(type, this.active, register, old) });
    this.assigned.add(local);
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
    this.active = this.truth(false);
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

/** The fewest instructions: every access, taken or not, must be inside its array and need no mirror. */
export class Interior extends Speculative {
  protected read(array: number, position: Position): Value {
    const { address, inside } = this.frame.reach(array, position, readable(array));
    this.frame.asm.require(inside);
    return this.frame.load(array, address);
  }

  protected destinations(array: number, position: Position) {
    const { frame } = this;
    const { address, inside } = frame.reach(array, position, frame.form.windowed ? unmirrored(array) : owned(array));
    frame.asm.require(inside);
    return [{ address, condition: this.active }];
  }
}

/** Handles everything but a miss: accesses that are not taken, periodic wrap, and mirrors. */
export class Border extends Speculative {
  protected read(array: number, position: Position): Value {
    const { address, inside } = this.frame.reach(array, position, readable(array), periodOf(array));
    this.requireIfActive(inside);
    return this.frame.load(array, address, inside);
  }

  protected destinations(array: number, position: Position) {
    const { asm, frame, active } = this;
    const own = frame.reach(array, position, owned(array));
    this.requireIfActive(own.inside);
    const copies = frame.copies(array, position);
    return [
      { address: own.address, condition: active },
      ...copies.map(({ address, inside }) => ({ address, condition: asm.logic("and", active, inside) })),
    ];
  }

  private requireIfActive(condition: string): void {
    this.frame.asm.require(this.asm.logic("or", condition, this.asm.logic("not", this.active)));
  }
}
