import type * as Js from "acorn";
import { INTRINSICS } from "../math/library.js";
import { adviceFor } from "./advice.js";
import { asNumber, BUILTIN_FUNCTIONS, call } from "./builtins.js";
import { ATOMICS_ADVICE, type Members } from "./members.js";
import type { Meaning, Names } from "./names.js";
import { coverageCounterName, isListHelper } from "./rewrites.js";
import type { Source } from "./source.js";
import {
  BITWISE,
  COMPARISONS,
  choice,
  constant,
  type Expression,
  isBig,
  NOTHING,
  type Operator,
  operation,
  sequence,
  type ValueType,
} from "./tree.js";

type Node = Js.AnyNode;
type Mutation = Js.AssignmentExpression | Js.UpdateExpression;

const ARITHMETIC = new Set(["+", "-", "*", "/", "%"]);

/** Turns JavaScript expressions into the typed tree. Assignments are left to a subclass. */
export abstract class Expressions {
  constructor(
    protected readonly source: Source,
    protected readonly names: Names,
    protected readonly members: Members,
  ) {}

  protected abstract mutation(node: Mutation, used: boolean): Meaning;

  /** For its effects alone. Minifiers write statements this way, with any mix of types. */
  effect(node: Node): Expression {
    const counter = coverageCounterName(node);
    if (counter !== undefined && !this.names.isDeclared(counter)) return NOTHING;
    switch (node.type) {
      case "Literal":
        return NOTHING;
      case "AssignmentExpression":
      case "UpdateExpression":
        return this.mutation(node, false) as Expression;
      case "SequenceExpression":
        return sequence(...node.expressions.map((step) => this.effect(step)), NOTHING);
      case "ConditionalExpression":
        return choice("void", this.test(node.test), this.effect(node.consequent), this.effect(node.alternate));
      case "LogicalExpression": {
        if (node.operator === "??") break;
        const [test, right] = [this.test(node.left), this.effect(node.right)];
        return node.operator === "&&" ? choice("void", test, right, NOTHING) : choice("void", test, NOTHING, right);
      }
      case "UnaryExpression":
        if (node.operator === "void") return this.effect(node.argument);
        break;
      case "Identifier":
        if (node.name === "undefined") return NOTHING;
    }
    return this.value(node);
  }

  /** For its truth alone. */
  test(node: Node): Expression {
    if (node.type !== "LogicalExpression" || node.operator === "??") return this.number(node);
    const [left, right] = [this.test(node.left), this.test(node.right)];
    const truth = right.type === "boolean" ? right : operation("!", operation("!", right));
    return this.logical(node.operator, left, truth, constant(node.operator === "||"), node);
  }

  /** A number or a boolean. */
  number(node: Node): Expression {
    return this.notBig(this.value(node), node);
  }

  value(node: Node): Expression {
    return this.asValue(this.meaning(node), node);
  }

  meaning(node: Node): Meaning {
    switch (node.type) {
      case "Literal":
        return this.literal(node);
      case "Identifier":
        return this.names.read(node.name, node);
      case "MemberExpression":
        return this.member(node);
      case "CallExpression":
        return this.call(node);
      case "UnaryExpression":
        return this.unary(node);
      case "BinaryExpression":
        return this.binary(node.operator, this.number(node.left), this.number(node.right), node);
      case "LogicalExpression":
        return this.shortCircuit(node.operator, this.number(node.left), this.number(node.right), node);
      case "ConditionalExpression": {
        const [test, yes, no] = [this.test(node.test), this.value(node.consequent), this.value(node.alternate)];
        return choice(this.commonType(yes, no, node), test, yes, no);
      }
      case "SequenceExpression": {
        const effects = sequence(...node.expressions.slice(0, -1).map((step) => this.effect(step)));
        const last = this.meaning(node.expressions[node.expressions.length - 1]);
        return effects === NOTHING ? last : sequence(effects, this.asValue(last, node));
      }
      case "AssignmentExpression":
      case "UpdateExpression":
        return this.mutation(node, true);
      default:
        return this.source.refuse(node, adviceFor(node));
    }
  }

  protected asValue(meaning: Meaning, node: Node): Expression {
    if (!("entity" in meaning)) return meaning;
    if (meaning.entity === "index" || meaning.entity === "extent") {
      const pattern = meaning.entity === "index" ? "(args, [i])" : "(args, index, [length])";
      this.source.refuse(node, `The ${meaning.entity} is a list, even with one axis. Write ${pattern} => { ... }.`);
    }
    const remedy = meaning.entity === "builtin" ? "Call it" : "Use one part of it, as in x[i] or args.x";
    return this.source.refuse(node, `A number is needed here, and this is not one. ${remedy}.`);
  }

  protected notBig(value: Expression, node: Node): Expression {
    if (!isBig(value.type)) return value;
    return this.source.refuse(node, "A kernel can copy a bigint but not compute with it. Convert it with Number().");
  }

  protected index(node: Node): Expression {
    const index = this.number(node);
    if (index.type !== "number") this.source.refuse(node, "This index may be a boolean. Convert it with Number().");
    return index;
  }

  protected keyOf(node: Js.MemberExpression | Js.AssignmentProperty): string {
    const key = node.type === "Property" ? node.key : node.property;
    if (key.type === "Literal") return String(key.value);
    if (key.type === "Identifier" && !node.computed) return key.name;
    return this.source.refuse(key, "Only array arguments take a computed index. Write the name or the axis out.");
  }

  protected binary(written: string, left: Expression, right: Expression, node: Node): Expression {
    if (written === "**") return call("pow", left, right);
    if ((written === "===" || written === "!==") && (left.type !== right.type || left.type === "mixed")) {
      this.source.refuse(node, "This may compare a boolean with a number. Convert the boolean with Number().");
    }
    const operator = written === "==" || written === "!=" ? `${written}=` : written;
    if (ARITHMETIC.has(operator) || BITWISE.has(operator) || COMPARISONS.has(operator)) {
      return operation(operator as Operator, left, right);
    }
    return this.source.refuse(node, adviceFor(node));
  }

  protected shortCircuit(operator: string, left: Expression, right: Expression, node: Node): Expression {
    if (operator === "??") this.source.refuse(node, adviceFor(node));
    if (left.type === "boolean") return this.logical(operator, left, right, constant(operator === "||"), node);
    const { save, read } = this.names.keep(left);
    return sequence(save, this.logical(operator, read(), right, read(), node));
  }

  private logical(operator: string, test: Expression, right: Expression, left: Expression, node: Node): Expression {
    const type = this.commonType(left, right, node);
    return operator === "&&" ? choice(type, test, right, left) : choice(type, test, left, right);
  }

  private commonType(a: Expression, b: Expression, node: Node): ValueType {
    if (a.type === b.type) return a.type;
    if (a.kind === "bigint" && b.type === "uint64" && a.value >= 0n) return b.type;
    if (b.kind === "bigint" && a.type === "uint64" && b.value >= 0n) return a.type;
    if (!isBig(a.type) && !isBig(b.type)) return "mixed";
    return this.source.refuse(
      node,
      `The alternatives have two types (${a.type}, ${b.type}). Use if, with a store in each.`,
    );
  }

  private literal(node: Js.Literal): Expression {
    const { value } = node;
    if (typeof value === "number" || typeof value === "boolean") return constant(value);
    if (typeof value !== "bigint") return this.source.refuse(node, adviceFor(node));
    if (value >= 2n ** 64n) this.source.refuse(node, "This bigint needs more than 64 bits. Use a smaller one.");
    return { kind: "bigint", value, type: value < 2n ** 63n ? "int64" : "uint64", operands: [] };
  }

  private member(node: Js.MemberExpression): Meaning {
    const { object } = node;
    const owner = object.type === "Identifier" ? this.names.readObject(object.name, object) : this.meaning(object);
    if ("entity" in owner && owner.entity === "array" && node.computed) {
      return this.members.load(owner.position, this.index(node.property), node);
    }
    return this.members.property(owner, this.keyOf(node), node);
  }

  private unary(node: Js.UnaryExpression): Expression {
    switch (node.operator) {
      case "!":
        return operation("!", this.test(node.argument));
      case "+":
        return asNumber(this.number(node.argument));
      case "~":
        return operation("^", this.number(node.argument), constant(-1));
      case "-": {
        const value = this.value(node.argument);
        if (value.kind === "bigint" && value.value <= 2n ** 63n)
          return { ...value, value: -value.value, type: "int64" };
        return operation("negate", this.notBig(value, node.argument));
      }
      default:
        return this.source.refuse(node, adviceFor(node));
    }
  }

  private call(node: Js.CallExpression): Meaning {
    const { callee, arguments: given } = node;
    if (callee.type === "Identifier" && !this.names.isDeclared(callee.name) && given.length > 0) {
      if (isListHelper(callee.name)) return this.meaning(given[0]);
      if (callee.name === "__name") return this.source.refuse(given[0], adviceFor(given[0]));
    }
    const target = this.names.isForeign(callee) ? undefined : this.meaning(callee);
    const numbers = () => given.map((argument) => this.number(argument));
    if (target && "entity" in target && target.entity === "routine") {
      return target.name in INTRINSICS
        ? operation(target.name as Operator, ...numbers())
        : call(target.name, ...numbers());
    }
    const path = target && "entity" in target && target.entity === "builtin" ? target.path : "";
    if (path === "Number" && given.length === 1) {
      const value = this.value(given[0]);
      return isBig(value.type) ? operation("Number", value) : asNumber(value);
    }
    if (path.startsWith("Atomics.")) {
      const array = given.length === 3 ? this.meaning(given[0]) : NOTHING;
      if (!("entity" in array)) this.source.refuse(node, ATOMICS_ADVICE);
      return this.members.atomic(
        path.slice("Atomics.".length),
        array,
        this.index(given[1]),
        this.value(given[2]),
        node,
      );
    }
    const builtin = BUILTIN_FUNCTIONS.get(path);
    if (!builtin) {
      this.source.refuse(
        callee,
        path === "Math.random"
          ? "Kernels have no Math.random. Hash the index and a seed with Math.imul, or pass an array of random numbers."
          : "A kernel can call only Math and Atomics. Write the function's body here.",
      );
    }
    if (given.length !== (builtin.arity ?? given.length)) {
      this.source.refuse(node, `Give ${path} exactly ${builtin.arity === 1 ? "one argument" : "two arguments"}.`);
    }
    return { ...builtin.build(numbers(), this.names), site: node };
  }
}
