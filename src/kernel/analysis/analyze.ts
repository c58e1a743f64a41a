import {
  arrayAt,
  type Body,
  COMPARISONS,
  type Comparison,
  contains,
  type Expression,
  type ExpressionOf,
  expressionsOf,
  isBig,
  type Procedure,
  type Statement,
} from "../language/tree.js";
import { MIRRORED, narrowed, resultRange } from "./operators.js";
import {
  ANY,
  ANY_SINGLE,
  adjusted,
  BOOLEAN,
  elementRange,
  exactly,
  INT32,
  integers,
  intersection,
  isWithin,
  type Range,
  SAFE_INTEGERS,
  UINT32,
  union,
} from "./range.js";

/** What is known of the launches that some code is for. Anything left out may be whatever its type allows. */
export interface Assumptions {
  readonly extent: readonly Range[];
  /** By position among the parameters. For an array, its length. */
  readonly scalars: readonly (Range | undefined)[];
}

export interface Facts {
  of(expression: Expression): Range;
  /** All that is ever assigned to it. */
  ofLocal(local: number): Range;
  /** A read of a variable that may not have been given a value. */
  readonly unassigned: Expression | undefined;
}

/** The locals at one point of the program. A dead state is one that cannot be reached. */
interface State {
  readonly locals: (Range | undefined)[];
  readonly dead: boolean;
}

export const NO_ASSUMPTIONS: Assumptions = { extent: [], scalars: [] };

const SCALAR_RANGES = { i32: INT32, u32: UINT32, f32: ANY_SINGLE, f64: ANY };
const ANY_EXTENT = integers(1, Number.MAX_SAFE_INTEGER);
const ANY_LENGTH = integers(0, Number.MAX_SAFE_INTEGER);
/** After so many passes, whatever a loop assigns may be anything. That bounds the time. */
const PATIENT_PASSES = 12;

function fork(state: State, dead = false): State {
  return { locals: state.locals.slice(), dead: dead || state.dead };
}

function merge(a: State, b: State): State {
  if (a.dead || b.dead) return a.dead ? b : a;
  return { locals: a.locals.map((range, k) => range && b.locals[k] && union(range, b.locals[k])), dead: false };
}

/** A bound that moves in a loop goes all the way at once. The loop's own test brings it back. */
function widened(old: Range, next: Range): Range {
  const min = next.min >= old.min ? old.min : next.min >= 0 ? 0 : -Infinity;
  return adjusted(union(old, next), { min, max: next.max <= old.max ? old.max : Infinity });
}

/** Interprets a procedure over ranges, in whole passes, until no loop brings back anything new. */
class Analysis implements Facts {
  unassigned: Expression | undefined;
  private readonly ranges = new Map<Expression, Range>();
  private readonly exits = new Map<number, State>();
  /** For each loop, the locals that it assigns and what they may hold when it repeats. */
  private readonly carried = new Map<Statement, Map<number, Range | undefined>>();
  private assigned: (Range | undefined)[] = [];
  private limits: (Range | undefined)[] = [];
  private state: State = { locals: [], dead: false };
  private passes = 0;
  private settled = false;

  constructor(
    private readonly procedure: Procedure,
    private readonly assumptions: Assumptions,
  ) {
    this.settle();
    if (this.carried.size === 0) return;
    // Widening overshoots. A local holds no more than was ever assigned to it, which a second round makes use of.
    this.limits = this.assigned;
    this.settle();
  }

  of(expression: Expression): Range {
    return this.ranges.get(expression) ?? ANY;
  }

  ofLocal(local: number): Range {
    return this.assigned[local] ?? BOOLEAN;
  }

  private settle(): void {
    do this.pass();
    while (!this.settled);
  }

  private pass(): void {
    this.passes++;
    this.settled = true;
    this.assigned = [];
    this.state = { locals: new Array(this.procedure.locals).fill(undefined), dead: false };
    this.run(this.procedure.body);
  }

  private run(body: Body): void {
    for (const statement of body) {
      if (statement.kind === "evaluate") {
        this.evaluate(statement.expression);
      } else if (statement.kind === "if") {
        this.either(statement.test, (holds) => this.run(holds ? statement.yes : statement.no));
      } else if (statement.kind === "block") {
        this.exits.delete(statement.label);
        this.run(statement.body);
        this.state = this.mergedWithExits(statement.label);
      } else if (statement.kind === "exit") {
        this.exits.set(statement.label, this.mergedWithExits(statement.label));
        this.state = fork(this.state, true);
      } else {
        this.loop(statement, statement.body);
      }
    }
  }

  private mergedWithExits(label: number): State {
    const earlier = this.exits.get(label);
    return earlier ? merge(earlier, this.state) : this.state;
  }

  private loop(statement: Statement, body: Body): void {
    const carried =
      this.carried.get(statement) ??
      new Map(expressionsOf(body).flatMap((node) => (node.kind === "assign" ? [[node.local, undefined]] : [])));
    this.carried.set(statement, carried);
    const { locals } = this.state;
    for (const [local, again] of carried) {
      const first = locals[local];
      if (first && this.passes > PATIENT_PASSES) locals[local] = ANY;
      else if (first && again) locals[local] = union(first, again);
    }
    const before = locals.slice();
    this.run(body);
    for (const local of this.state.dead ? [] : carried.keys()) {
      const [old, next] = [before[local], this.state.locals[local]];
      if (!old || !next || isWithin(next, old)) continue;
      carried.set(local, widened(old, next));
      this.settled = false;
    }
    this.state = fork(this.state, true);
  }

  private either<T>(test: Expression, arm: (holds: boolean) => T): [T, T] {
    const [whenTrue, whenFalse] = this.split(test);
    this.state = whenTrue;
    const yes = arm(true);
    const afterYes = this.state;
    this.state = whenFalse;
    const no = arm(false);
    this.state = merge(afterYes, this.state);
    return [yes, no];
  }

  /** Evaluates a test, and returns the states in which it is true and false. */
  private split(test: Expression): [State, State] {
    const [first, second, third] = test.operands;
    if (test.kind === "operation" && test.operator === "!") {
      const [whenTrue, whenFalse] = this.split(first);
      return [whenFalse, whenTrue];
    }
    if (test.kind === "choice") {
      const [yes, no] = this.either(first, (holds) => this.split(holds ? second : third));
      return [merge(yes[0], no[0]), merge(yes[1], no[1])];
    }
    if (test.kind === "sequence") {
      for (const step of test.operands.slice(0, -1)) this.evaluate(step);
      return this.split(test.operands[test.operands.length - 1]);
    }
    this.evaluate(test);
    const outcome = (holds: boolean): State => {
      const state = fork(this.state, test.kind === "constant" && Boolean(test.value) !== holds);
      if (test.kind !== "operation" || !COMPARISONS.has(test.operator)) return state;
      const comparison = test.operator as Comparison;
      if (first.kind === "local" && !contains(second, (part) => part.kind === "assign" && part.local === first.local)) {
        state.locals[first.local] = narrowed(this.of(first), comparison, this.of(second), holds);
      }
      if (second.kind === "local") {
        state.locals[second.local] = narrowed(this.of(second), MIRRORED[comparison], this.of(first), holds);
      }
      return state;
    };
    return [outcome(true), outcome(false)];
  }

  private evaluate(node: Expression): Range {
    const range =
      node.kind === "choice"
        ? union(...this.either(node.operands[0], (holds) => this.evaluate(node.operands[holds ? 1 : 2])))
        : this.compute(
            node,
            node.operands.map((operand) => this.evaluate(operand)),
          );
    this.ranges.set(node, range);
    return range;
  }

  private compute(node: Expression, operands: Range[]): Range {
    switch (node.kind) {
      case "constant":
        return exactly(node.value);
      case "bigint":
        return SAFE_INTEGERS;
      case "extent":
        return this.assumptions.extent[node.position] ?? ANY_EXTENT;
      case "index":
        return integers(0, (this.assumptions.extent[node.position] ?? ANY_EXTENT).max - 1);
      case "scalar": {
        const parameter = this.procedure.parameters[node.position];
        return (
          this.assumptions.scalars[node.position] ??
          (parameter?.kind === "scalar" ? SCALAR_RANGES[parameter.type] : ANY)
        );
      }
      case "length":
        return this.assumptions.scalars[node.position] ?? ANY_LENGTH;
      case "local":
        return this.read(node);
      case "assign":
        this.state.locals[node.local] = operands[0];
        if (!this.state.dead) this.assigned[node.local] = union(this.assigned[node.local] ?? operands[0], operands[0]);
        return ANY;
      case "load":
      case "atomic":
        return elementRange(arrayAt(this.procedure, node.array).dtype);
      case "operation":
        return resultRange(node.operator, operands[0], operands[1]);
      case "sequence":
        return operands[operands.length - 1] ?? ANY;
      default:
        return ANY;
    }
  }

  private read(node: ExpressionOf<"local">): Range {
    const [range, limit] = [this.state.locals[node.local], this.limits[node.local]];
    if (!range && !this.state.dead) this.unassigned ??= node;
    if (isBig(node.type)) return SAFE_INTEGERS;
    return range && limit ? intersection(range, limit) : (range ?? ANY);
  }
}

/** Finds the range of every expression, so that the GPU can use integers and singles where they give the same bits. */
export function analyze(procedure: Procedure, assumptions: Assumptions): Facts {
  return new Analysis(procedure, assumptions);
}
