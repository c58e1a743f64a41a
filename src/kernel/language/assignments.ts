import type * as Js from "acorn";
import { adviceFor } from "./advice.js";
import { Expressions } from "./expressions.js";
import type { Meaning } from "./names.js";
import { constant, type Expression, NOTHING, operation, sequence } from "./tree.js";

type Node = Js.AnyNode;

/** A variable or an element that is read, written, or both. */
interface Place {
  /** Evaluates the index, before anything else. */
  readonly prepare: Expression;
  read(): Expression;
  write(value: Expression): Expression;
}

/** Adds everything that assigns, reduced to plain assignments and stores that have no value of their own. */
export class Assignments extends Expressions {
  /** `pattern = value`, in a declaration or by itself. */
  initialize(pattern: Node, value: Node, declaring: boolean): Expression {
    if (pattern.type !== "ArrayPattern" || value.type !== "ArrayExpression") {
      return this.bind(pattern, this.meaning(value), declaring);
    }
    // `[a, b] = [b, a]` makes no array: it is two values, and then two assignments.
    if (pattern.elements.length > value.elements.length || value.elements.includes(null)) {
      this.source.refuse(value, "This list leaves a variable without a value. Give one for each.");
    }
    const values = value.elements.map((element) => this.names.keep(this.value(element as Node)));
    const writes = pattern.elements.map((part, k) => (part ? this.bind(part, values[k].read(), declaring) : NOTHING));
    return sequence(...values.map(({ save }) => save), ...writes);
  }

  bind(pattern: Node, meaning: Meaning, declaring: boolean): Expression {
    const bindPart = (part: Node, key: string) => this.bind(part, this.members.property(meaning, key, part), declaring);
    switch (pattern.type) {
      case "Identifier":
        return this.names.write(pattern.name, meaning, pattern, declaring);
      case "ArrayPattern":
        return sequence(...pattern.elements.map((part, k) => (part ? bindPart(part, String(k)) : NOTHING)));
      case "ObjectPattern":
        return sequence(
          ...pattern.properties.map((part) =>
            part.type === "Property"
              ? bindPart(part.value, this.keyOf(part))
              : this.source.refuse(part, adviceFor(part)),
          ),
        );
      default:
        return this.place(pattern, false).write(this.asValue(meaning, pattern));
    }
  }

  protected mutation(node: Js.AssignmentExpression | Js.UpdateExpression, used: boolean): Meaning {
    if (node.type === "UpdateExpression") return this.step(node, used);
    const { left, right } = node;
    if (node.operator === "=" && left.type !== "MemberExpression") {
      const assignment = this.initialize(left, right, false);
      if (!used) return assignment;
      if (left.type !== "Identifier") this.source.refuse(node, "Destructuring has no value here. Make it a statement.");
      const result = this.names.read(left.name, left);
      return "entity" in result ? result : sequence(assignment, result);
    }
    const place = this.place(left, used || node.operator !== "=");
    const operator = node.operator.slice(0, -1);
    if (operator === "") return sequence(place.prepare, this.put(place, this.value(right), used));
    const old = this.notBig(place.read(), left);
    if (operator !== "&&" && operator !== "||" && operator !== "??") {
      return sequence(place.prepare, this.put(place, this.binary(operator, old, this.number(right), node), used));
    }
    const result = this.shortCircuit(operator, old, this.put(place, this.number(right), true), node);
    return sequence(place.prepare, result);
  }

  private step(node: Js.UpdateExpression, used: boolean): Expression {
    const place = this.place(node.argument, true);
    const old = this.notBig(place.read(), node.argument);
    const next = (value: Expression) => operation(node.operator === "++" ? "+" : "-", value, constant(1));
    if (node.prefix || !used) return sequence(place.prepare, this.put(place, next(old), used));
    const { save, read } = this.names.keep(old);
    return sequence(place.prepare, save, place.write(next(read())), read());
  }

  /** The value of an assignment is what was given, not what a narrow element keeps of it. */
  private put(place: Place, value: Expression, used: boolean): Expression {
    if (!used) return place.write(value);
    const { save, read } = this.names.keep(value);
    return sequence(save, place.write(read()), read());
  }

  private place(node: Node, keepIndex: boolean): Place {
    if (node.type === "Identifier") {
      return { prepare: NOTHING, read: () => this.value(node), write: (value) => this.bind(node, value, false) };
    }
    if (node.type !== "MemberExpression") this.source.refuse(node, adviceFor(node));
    const owner = this.names.isForeign(node) ? NOTHING : this.meaning(node.object);
    if (!("entity" in owner) || owner.entity !== "array" || !node.computed) {
      this.source.refuse(node, "A kernel can assign only to its variables and to elements of its array arguments.");
    }
    const index = this.index(node.property);
    const { save, read } = keepIndex ? this.names.keep(index) : { save: NOTHING, read: () => index };
    return {
      prepare: save,
      read: () => this.members.load(owner.position, read(), node),
      write: (value) => this.members.store(owner.position, read(), value, node),
    };
  }
}
