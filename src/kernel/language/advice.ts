import type { AnyNode } from "acorn";

const NO_FUNCTIONS = "A kernel cannot define functions. Write the function's body where it is called.";
const NO_COLLECTIONS =
  "A kernel cannot make arrays or objects. Use one variable for each part, or pass an array argument.";
const COUNTED_LOOPS = "Kernels have only for (;;), while and do loops. Write for (let k = 0; k < count; k++).";
const NO_EXCEPTIONS = "Kernels have no exceptions. Store a flag in an array and return.";
const ONLY_NUMBERS = "Kernels have only numbers and booleans. Use a number instead.";
const NO_DEFAULTS = "Kernels have no default values and no `...`. Name each value that you need.";

const ADVICE: Partial<Record<AnyNode["type"], string>> = {
  ArrowFunctionExpression: NO_FUNCTIONS,
  FunctionExpression: NO_FUNCTIONS,
  FunctionDeclaration: NO_FUNCTIONS,
  ArrayExpression: NO_COLLECTIONS,
  ObjectExpression: NO_COLLECTIONS,
  NewExpression: NO_COLLECTIONS,
  ForOfStatement: COUNTED_LOOPS,
  ForInStatement: COUNTED_LOOPS,
  ThrowStatement: NO_EXCEPTIONS,
  TryStatement: NO_EXCEPTIONS,
  Literal: ONLY_NUMBERS,
  TemplateLiteral: ONLY_NUMBERS,
  AssignmentPattern: NO_DEFAULTS,
  RestElement: NO_DEFAULTS,
  SpreadElement: NO_DEFAULTS,
  SwitchStatement: "Kernels have no switch. Write if and else if.",
  ThisExpression: "Kernels have no `this`. Pass the value as an argument.",
  ChainExpression: "Nothing in a kernel is undefined, so there is no `?.`. Test the index with if.",
};

/** Why a piece of syntax is outside the language, and what to write instead. */
export function adviceFor(node: AnyNode): string {
  if ("operator" in node && node.operator.startsWith("??")) {
    return "Nothing in a kernel is undefined, so there is no `??`. Test the index with if.";
  }
  return (
    ADVICE[node.type] ??
    "This is outside the kernel language. Use numbers, variables, arithmetic, bit operators, if, loops and Math."
  );
}
