import type * as Js from "acorn";
import { adviceFor } from "./advice.js";
import { Assignments } from "./assignments.js";
import { Members } from "./members.js";
import { type Meaning, Names, type Surroundings } from "./names.js";
import { isUndefined } from "./rewrites.js";
import { childrenOf, type Source } from "./source.js";
import { assign, type Expression, NOTHING, type Procedure, RESULT, type Statement } from "./tree.js";

type Node = Js.AnyNode;
type Loop = Js.ForStatement | Js.WhileStatement | Js.DoWhileStatement;

/** Where `break` and `continue` can go. Only loops have a `next`. */
interface Target {
  readonly names: readonly string[];
  readonly end: number;
  readonly next?: number;
}

const RETURN_LABEL = 0;
const KERNEL_PARAMETERS = ["arguments", "index", "extent", "constants"] as const;

function evaluate(expression: Expression): Statement[] {
  if (expression === NOTHING) return [];
  return expression.kind === "sequence" ? expression.operands.flatMap(evaluate) : [{ kind: "evaluate", expression }];
}

/** Turns a function's statements into the typed tree. */
class Statements {
  private readonly names: Names;
  private readonly expressions: Assignments;
  private readonly targets: Target[] = [];
  private labels = RETURN_LABEL + 1;

  constructor(
    private readonly source: Source,
    private readonly surroundings: Surroundings,
  ) {
    this.names = new Names(source, surroundings);
    this.expressions = new Assignments(source, this.names, new Members(source, this.names, surroundings.parameters));
  }

  procedure(): Procedure {
    const { params, body: root } = this.source.root;
    for (const pattern of params) this.names.declare(pattern, false);
    this.hoist(root);
    const body = [
      ...params.flatMap((pattern, k) => evaluate(this.expressions.bind(pattern, this.parameter(pattern, k), true))),
      ...(root.type === "BlockStatement" ? this.statement(root) : this.returning(root)),
    ];
    const { parameters } = this.surroundings;
    return { parameters, locals: this.names.locals, body: [{ kind: "block", label: RETURN_LABEL, body }] };
  }

  private parameter(pattern: Node, position: number): Meaning {
    if (this.surroundings.isRoutine) return { kind: "scalar", position, type: "number", operands: [] };
    if (position < KERNEL_PARAMETERS.length) return { entity: KERNEL_PARAMETERS[position] };
    return this.source.refuse(pattern, "A kernel has at most four parameters: (args, index, extent, constants).");
  }

  private hoist(node: Node): void {
    if (node.type === "FunctionDeclaration") this.source.refuse(node, adviceFor(node));
    if (node.type === "VariableDeclaration" && node.kind === "var") {
      for (const { id } of node.declarations) this.names.declare(id, false);
    }
    for (const child of childrenOf(node)) this.hoist(child);
  }

  private scoped(statements: readonly (Node | null | undefined)[], inside: () => Statement[]): Statement[] {
    return this.names.inScope(() => {
      for (const node of statements) {
        if (node?.type !== "VariableDeclaration" || node.kind === "var") continue;
        for (const { id } of node.declarations) this.names.declare(id, node.kind !== "let");
      }
      return inside();
    });
  }

  private statement(node: Node, labels: readonly string[] = []): Statement[] {
    switch (node.type) {
      case "EmptyStatement":
        return [];
      case "ExpressionStatement":
        return evaluate(this.expressions.effect(node.expression));
      case "VariableDeclaration":
        return node.declarations.flatMap(({ id, init }) =>
          init && !isUndefined(init) ? evaluate(this.expressions.initialize(id, init, true)) : [],
        );
      case "BlockStatement":
        return this.scoped(node.body, () => node.body.flatMap((child) => this.statement(child)));
      case "IfStatement": {
        const [test, yes] = [this.expressions.test(node.test), this.statement(node.consequent)];
        return [{ kind: "if", test, yes, no: node.alternate ? this.statement(node.alternate) : [] }];
      }
      case "ForStatement":
        return this.scoped([node.init], () => [...this.clause(node.init), this.loop(node, labels)]);
      case "WhileStatement":
      case "DoWhileStatement":
        return [this.loop(node, labels)];
      case "LabeledStatement": {
        const target = { names: [node.label.name], end: this.labels++ };
        const body = this.within(target, () => this.statement(node.body, [...labels, node.label.name]));
        return [{ kind: "block", label: target.end, body }];
      }
      case "BreakStatement":
      case "ContinueStatement":
        return [this.jump(node)];
      case "ReturnStatement":
        return this.returning(node.argument);
      default:
        return this.source.refuse(node, adviceFor(node));
    }
  }

  private clause(node: Node | null | undefined): Statement[] {
    if (!node) return [];
    return node.type === "VariableDeclaration" ? this.statement(node) : evaluate(this.expressions.effect(node));
  }

  private loop(node: Loop, names: readonly string[]): Statement {
    const target = { names, end: this.labels++, next: this.labels++ };
    const leave: Statement[] = [{ kind: "exit", label: target.end }];
    const check = (): Statement[] =>
      node.test ? [{ kind: "if", test: this.expressions.test(node.test), yes: [], no: leave }] : [];
    const pass = (): Statement => ({
      kind: "block",
      label: target.next,
      body: this.within(target, () => this.statement(node.body)),
    });
    const body =
      node.type === "DoWhileStatement"
        ? [pass(), ...check()]
        : [...check(), pass(), ...this.clause(node.type === "ForStatement" ? node.update : undefined)];
    return { kind: "block", label: target.end, body: [{ kind: "loop", body }] };
  }

  private within(target: Target, inside: () => Statement[]): Statement[] {
    this.targets.unshift(target);
    const body = inside();
    this.targets.shift();
    return body;
  }

  /** The parser has already made sure that the target exists. */
  private jump({ type, label }: Js.BreakStatement | Js.ContinueStatement): Statement {
    const { end, next } = this.targets.find((target) =>
      label ? target.names.includes(label.name) : target.next !== undefined,
    ) as Required<Target>;
    return { kind: "exit", label: type === "BreakStatement" ? end : next };
  }

  /** What a kernel returns is ignored, as it would be by a loop that called it. */
  private returning(value: Node | null | undefined): Statement[] {
    const exit: Statement = { kind: "exit", label: RETURN_LABEL };
    if (!value) return [exit];
    const { expressions, surroundings } = this;
    return [
      ...evaluate(surroundings.isRoutine ? assign(RESULT, expressions.number(value)) : expressions.effect(value)),
      exit,
    ];
  }
}

/** Throws "KERNEL_LANGUAGE" for anything that is outside the language. */
export function lower(source: Source, surroundings: Surroundings): Procedure {
  return new Statements(source, surroundings).procedure();
}
