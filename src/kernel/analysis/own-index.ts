import { type Expression, expressionsOf, type Procedure } from "../language/tree.js";

/**
 * The number of axes for which a kernel provably stores only at its own row-major position (`i`, `y * width + x`, or
 * `(z * height + y) * width + x`), or 0. Some rows of such a launch write just those rows.
 */
export function ownIndexAxes(procedure: Procedure): number {
  const expressions = expressionsOf(procedure.body);
  const definitions = new Map<number, Expression | undefined>();
  for (const node of expressions) {
    if (node.kind === "assign") definitions.set(node.local, definitions.has(node.local) ? undefined : node.operands[0]);
  }

  /** Follows locals that are assigned once. */
  const resolve = (node: Expression): Expression => {
    let found = node;
    for (let hops = definitions.size; hops > 0 && found.kind === "local"; hops--) {
      found = definitions.get(found.local) ?? found;
    }
    return found;
  };
  const isAxis = (node: Expression, kind: "index" | "extent", axis: number): boolean =>
    node.kind === kind && node.position === axis;
  const joins = (
    node: Expression,
    operator: "+" | "*",
    ...[one, other]: ((part: Expression) => boolean)[]
  ): boolean => {
    if (node.kind !== "operation" || node.operator !== operator || node.operands.length !== 2) return false;
    const [left, right] = node.operands.map(resolve);
    return (one(left) && other(right)) || (one(right) && other(left));
  };
  const isPosition = (node: Expression, axis: number): boolean => {
    const isIndex = (part: Expression): boolean => isAxis(part, "index", axis);
    const isExtent = (part: Expression): boolean => isAxis(part, "extent", axis);
    const isRowStart = (part: Expression): boolean => joins(part, "*", isExtent, (rest) => isPosition(rest, axis - 1));
    return axis === 0 ? isIndex(node) : joins(node, "+", isIndex, isRowStart);
  };

  const places = expressions.filter(({ kind }) => kind === "store" || kind === "atomic");
  return [1, 2, 3].find((axes) => places.every((node) => isPosition(resolve(node.operands[0]), axes - 1))) ?? 0;
}
