import type { ArrayParameter, Parameter } from "../program.js";
import { builtinConstant } from "./builtins.js";
import type { Entity, Meaning, Names } from "./names.js";
import type { Source } from "./source.js";
import { type AtomicOperator, constant, type Expression, elementType, isBig, isFloat, type Site } from "./tree.js";

const ATOMIC_OPERATORS = new Set<string>(["add", "sub", "and", "or", "xor", "exchange"] satisfies AtomicOperator[]);
export const ATOMICS_ADVICE = `Kernels have Atomics.${[...ATOMIC_OPERATORS].join(", ")}, each as (array, index, value).`;

/** Properties of the kernel's parameters, and elements of its arrays, used as the signature allows. */
export class Members {
  constructor(
    private readonly source: Source,
    private readonly names: Names,
    private readonly parameters: readonly Parameter[],
  ) {}

  property(owner: Meaning, key: string, site: Site): Meaning {
    if (!("entity" in owner)) this.source.refuse(site, "Numbers have no properties in a kernel. Use Math.");
    switch (owner.entity) {
      case "arguments":
        return this.argument(key, site);
      case "index":
      case "extent":
        if (!/^[012]$/.test(key)) this.source.refuse(site, `The ${owner.entity} has only the axes [0], [1] and [2].`);
        return { kind: owner.entity, position: Number(key), type: "number", operands: [], site };
      case "constants":
      case "module":
        return this.names.constantNamed(key, site);
      case "builtin": {
        const path = `${owner.path}.${key}`;
        const value = builtinConstant(path);
        return value === undefined ? { entity: "builtin", path } : constant(value);
      }
      default:
        if (owner.entity === "array" && key === "length") {
          return { kind: "length", position: owner.position, type: "number", operands: [] };
        }
        return this.source.refuse(
          site,
          "A kernel sees only an array's elements and length. Write a loop over array[k].",
        );
    }
  }

  load(array: number, index: Expression, site: Site): Expression {
    const { name, kind, dtype } = this.parameters[array] as ArrayParameter;
    if (kind === "writes") {
      this.source.refuse(site, `It reads ${name}, which is declared with writes(). Declare it with updates().`);
    }
    return { kind: "load", array, type: elementType(dtype), operands: [index], site };
  }

  store(array: number, index: Expression, value: Expression, site: Site): Expression {
    const { name, kind, dtype } = this.parameters[array] as ArrayParameter;
    if (kind === "reads") {
      this.source.refuse(site, `It writes ${name}, which is declared with reads(). Declare it with updates().`);
    }
    if (isBig(value.type) !== isBig(elementType(dtype))) {
      this.source.refuse(
        site,
        `${name} is a ${dtype.name}. Convert the value with ${isBig(value.type) ? "Number" : "BigInt"}().`,
      );
    }
    return { kind: "store", array, type: "void", operands: [index, value], site };
  }

  atomic(operator: string, target: Entity, index: Expression, value: Expression, site: Site): Expression {
    if (!ATOMIC_OPERATORS.has(operator) || target.entity !== "array") this.source.refuse(site, ATOMICS_ADVICE);
    const array = target.position;
    const { name, dtype } = this.parameters[array] as ArrayParameter;
    if (isFloat(dtype) || dtype.BYTES_PER_ELEMENT < 4) {
      this.source.refuse(
        site,
        `Atomics need 32-bit or 64-bit integers, and ${name} is a ${dtype.name}. ` +
          "To add up fractions, scale them to integers, or write them to an array and call gpu.reduce.",
      );
    }
    const { type } = this.load(array, index, site);
    const { operands } = this.store(array, index, value, site);
    return { kind: "atomic", operator: operator as AtomicOperator, array, type, operands, site };
  }

  private argument(name: string, site: Site): Meaning {
    const position = this.parameters.findIndex((parameter) => parameter.name === name);
    if (position < 0) {
      const known = this.parameters.map((parameter) => parameter.name).join(", ") || "nothing";
      this.source.refuse(site, `The signature has no ${name}. Add it there, or use what it has: ${known}.`);
    }
    if (this.parameters[position].kind !== "scalar") return { entity: "array", position };
    return { kind: "scalar", position, type: "number", operands: [] };
  }
}
