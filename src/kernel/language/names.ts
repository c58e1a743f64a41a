import type { AnyNode } from "acorn";
import type { Parameter } from "../program.js";
import { isModuleObject, POWER_HELPER } from "./rewrites.js";
import type { Source } from "./source.js";
import {
  assign,
  constant,
  type Expression,
  isBig,
  NOTHING,
  RESULT,
  readLocal,
  type Site,
  type ValueType,
} from "./tree.js";

const MAX_VARIABLES = 1000;
/** A minifier needs a fourth character only for some 200,000 names in one scope. */
const LONGEST_MINIFIED_NAME = 3;

/** Something that a name can stand for, but that is no value: it is known when the kernel is defined. */
export type Entity =
  | { readonly entity: "arguments" | "index" | "extent" | "constants" | "module" }
  | { readonly entity: "array"; readonly position: number }
  /** For example "Math", "Math.min" or "Number". */
  | { readonly entity: "builtin"; readonly path: string }
  | { readonly entity: "routine"; readonly name: string };

export type Meaning = Expression | Entity;

/** What a function can see beyond its own variables. */
export interface Surroundings {
  readonly parameters: readonly Parameter[];
  readonly constants: ReadonlyMap<string, number | boolean>;
  /** The functions of gpuferry's that it may call, by their names in its source. Users' kernels have none. */
  readonly routines?: ReadonlyMap<string, string>;
  /** It takes numbers and returns one, where a kernel takes (args, index, extent, constants). */
  readonly isRoutine?: boolean;
}

interface Variable {
  readonly fixed: boolean;
  holds?: Entity | { readonly local: number; readonly type: ValueType };
}

const BUILTINS = new Set(["Math", "Atomics", "Number", "BigInt", "Boolean", "isNaN", "isFinite", POWER_HELPER]);

function namesIn(pattern: AnyNode | null): string[] {
  if (pattern?.type === "Identifier") return [pattern.name];
  if (pattern?.type === "ArrayPattern") return pattern.elements.flatMap(namesIn);
  if (pattern?.type === "ObjectPattern") return pattern.properties.flatMap(namesIn);
  return pattern?.type === "Property" ? namesIn(pattern.value) : [];
}

/** Scopes, and what each name in them stands for. No name gets past this class: locals are numbers. */
export class Names {
  locals = RESULT + 1;
  private variables = 0;
  private mayBeMinified = true;
  private readonly scopes = [new Map<string, Variable>()];

  constructor(
    private readonly source: Source,
    private readonly surroundings: Surroundings,
  ) {}

  inScope<T>(inside: () => T): T {
    this.scopes.unshift(new Map());
    const result = inside();
    this.scopes.shift();
    return result;
  }

  declare(pattern: AnyNode, fixed: boolean): void {
    for (const name of namesIn(pattern)) {
      if (++this.variables > MAX_VARIABLES) {
        this.source.refuse(pattern, `It has more than ${MAX_VARIABLES} variables. Use loops, or split it in two.`);
      }
      if (name.length > LONGEST_MINIFIED_NAME) this.mayBeMinified = false;
      this.scopes[0].set(name, { fixed });
    }
  }

  isDeclared(name: string): boolean {
    return this.find(name) !== undefined;
  }

  /** Evaluates `value` once, for several uses. */
  keep(value: Expression): { save: Expression; read: () => Expression } {
    const local = this.locals++;
    return { save: assign(local, value), read: () => readLocal(local, value.type, value.site) };
  }

  read(name: string, site: Site): Meaning {
    const variable = this.find(name);
    if (!variable) return this.outer(name, site);
    if (!variable.holds) this.source.refuse(site, `${name} has no value yet. Give it one where it is declared.`);
    return "entity" in variable.holds ? variable.holds : readLocal(variable.holds.local, variable.holds.type, site);
  }

  /** The object in front of a dot, which may be a module that a compiler has put there. */
  readObject(name: string, site: Site): Meaning {
    return isModuleObject(name) && !this.isDeclared(name) ? { entity: "module" } : this.read(name, site);
  }

  /** Whether this is a name, or a property of one, that neither the function nor the language provides. */
  isForeign(node: AnyNode): boolean {
    if (node.type === "MemberExpression") return this.isForeign(node.object);
    if (node.type === "SequenceExpression") return this.isForeign(node.expressions[node.expressions.length - 1]);
    if (node.type !== "Identifier") return false;
    return !this.isDeclared(node.name) && !BUILTINS.has(node.name) && !this.surroundings.routines?.has(node.name);
  }

  write(name: string, meaning: Meaning, site: Site, declaring: boolean): Expression {
    const variable = this.find(name);
    if (!variable) this.source.refuse(site, `${name} is not the kernel's own variable. Store results in an array.`);
    if (variable.fixed && !declaring) this.source.refuse(site, `${name} is a constant. Declare it with let.`);
    variable.holds ??= "entity" in meaning ? meaning : { local: this.locals++, type: meaning.type };
    const { holds } = variable;
    if ("entity" in holds || "entity" in meaning) {
      if (JSON.stringify(holds) === JSON.stringify(meaning)) return NOTHING;
      this.source.refuse(site, `${name} must always stand for the same array or object. Use a second variable.`);
    }
    if (holds.type !== meaning.type && (holds.type !== "mixed" || isBig(meaning.type))) {
      this.source.refuse(site, `${name} is given values of two types (${holds.type}, ${meaning.type}). Keep to one.`);
    }
    return assign(holds.local, meaning);
  }

  constantNamed(name: string, site: Site): Expression {
    const value = this.surroundings.constants.get(name);
    if (value !== undefined) return constant(value);
    return this.source.refuse(
      site,
      `${name} comes from outside the kernel. Make it an argument, or pass it in the option { constants: { ${name} } }. ` +
        "Where a minifier renames variables, take constants from the fourth parameter: (args, index, extent, { size }).",
    );
  }

  private find(name: string): Variable | undefined {
    return this.scopes.find((scope) => scope.has(name))?.get(name);
  }

  private outer(name: string, site: Site): Meaning {
    const routine = this.surroundings.routines?.get(name);
    if (routine) return { entity: "routine", name: routine };
    if (name === "NaN" || name === "Infinity") return constant(Number(name));
    if (name === "undefined") this.source.refuse(site, "Kernels have no undefined. Use a number such as NaN or -1.");
    return BUILTINS.has(name)
      ? { entity: "builtin", path: name === POWER_HELPER ? "Math.pow" : name }
      : this.captured(name, site);
  }

  /** A minifier renames variables but not keys, so it can give one constant's variable the key of another. */
  private captured(name: string, site: Site): Expression {
    const value = this.constantNamed(name, site);
    const { constants } = this.surroundings;
    if (!this.mayBeMinified || name.length > LONGEST_MINIFIED_NAME || constants.size === 1) return value;
    return this.source.refuse(
      site,
      `${name} is so short that a minifier could have given this name to another of the constants. ` +
        `Take them from the fourth parameter: (args, index, extent, { ${[...constants.keys()].join(", ")} }).`,
    );
  }
}
