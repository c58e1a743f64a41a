import {
  assign,
  constant,
  type Expression,
  type ExpressionOf,
  expressionsOf,
  isBig,
  mapExpressions,
  type Operator,
  operation,
  type Procedure,
  readLocal,
  sequence,
} from "./tree.js";

type Evaluate = (a: number, b: number) => number | boolean;

const OPERATORS: Partial<Record<Operator, Evaluate>> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "%": (a, b) => a % b,
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "<<": (a, b) => a << b,
  ">>": (a, b) => a >> b,
  ">>>": (a, b) => a >>> b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "===": (a, b) => a === b,
  "!==": (a, b) => a !== b,
  "!": (a) => !a,
  negate: (a) => -a,
};

function evaluatorOf(node: Expression): Evaluate | undefined {
  if (node.kind === "call") return Reflect.get(Math, node.routine);
  return node.kind === "operation" ? (OPERATORS[node.operator] ?? Reflect.get(Math, node.operator)) : undefined;
}

/**
 * Works out whatever depends on constants alone, in double precision. Minifiers do the same, so this also keeps them
 * from changing the result of a single-precision kernel. Every local must be assigned before it is read.
 */
export function fold(procedure: Procedure): Procedure {
  const assignments = new Array<number>(procedure.locals).fill(0);
  for (const node of expressionsOf(procedure.body)) if (node.kind === "assign") assignments[node.local]++;
  const known = new Map<number, ExpressionOf<"constant">>();
  let { locals } = procedure;

  function visit(original: Expression): Expression {
    const node = { ...original, operands: original.operands.map(visit) };
    const [first, second, third] = node.operands;
    if (node.kind === "local") return { ...(known.get(node.local) ?? node) };
    if (node.kind === "assign" && first.kind === "constant" && assignments[node.local] === 1)
      known.set(node.local, first);
    if (node.kind === "choice" && first.kind === "constant" && !isBig(node.type)) return first.value ? second : third;
    const values = node.operands.flatMap((operand) => (operand.kind === "constant" ? [operand.value] : []));
    const evaluate = values.length === node.operands.length && evaluatorOf(node);
    if (evaluate) return constant(evaluate(...(values as [number, number])));
    if (node.kind === "call" && node.routine === "pow" && second.kind === "constant" && second.value === 2) {
      const base = locals++;
      return sequence(assign(base, first), operation("*", readLocal(base, "number"), readLocal(base, "number")));
    }
    return node;
  }

  const body = mapExpressions(procedure.body, visit);
  return { parameters: procedure.parameters, locals, body };
}
