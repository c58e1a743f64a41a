import type { AnyNode } from "acorn";

// What compilers, bundlers and coverage tools add to a function's source.

/** Istanbul's `cov_1a2b().s[3]++`, `.f[0]++` and `.b[1][0]++`. Returns the name in front, which a minifier may change. */
export function coverageCounterName(node: AnyNode): string | undefined {
  if (node.type !== "UpdateExpression") return undefined;
  let part: AnyNode = node.argument;
  while (part.type === "MemberExpression" && part.property.type === "Literal") part = part.object;
  if (part === node.argument || part.type !== "MemberExpression" || part.property.type !== "Identifier")
    return undefined;
  if (!["s", "f", "b"].includes(part.property.name) || part.object.type !== "CallExpression") return undefined;
  return part.object.callee.type === "Identifier" ? part.object.callee.name : undefined;
}

/** What tsc, Babel and swc call on a list before they destructure it for an old target. */
export function isListHelper(name: string): boolean {
  return /^(__read|_slicedToArray|_sliced_to_array)$/.test(name);
}

/** What esbuild writes for `**` on an old target. */
export const POWER_HELPER = "__pow";

/** The objects through which tsc, esbuild and Vite reach a name that the source imported or exported. */
export function isModuleObject(name: string): boolean {
  return /^(exports|\w+_\d+|import_\w+|__vi\w*_import_\d+__)$/.test(name);
}

export function isUndefined(node: AnyNode): boolean {
  if (node.type === "Identifier") return node.name === "undefined";
  return node.type === "UnaryExpression" && node.operator === "void" && node.argument.type === "Literal";
}
