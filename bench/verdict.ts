import type { Case, Figure, Target } from "./workload.js";

export interface Verdict {
  readonly target: Target;
  /** 1 is exactly on target, and more is worse. Absent when there was nothing to compare with. */
  readonly distance?: number;
  readonly met?: boolean;
}

export interface Result extends Pick<Case, "title" | "bytes" | "unit"> {
  readonly workload: string;
  readonly row?: number;
  /** Absent when the measurement failed. */
  readonly value?: number;
  readonly figures: readonly Figure[];
  readonly verdicts: readonly Verdict[];
  readonly errors: readonly string[];
}

/** The fastest figure of each role, in the order in which the roles first appear. */
export function fastestByRole(figures: readonly Figure[]): Figure[] {
  const fastest = new Map<string, Figure>();
  for (const figure of figures) {
    if (figure.value < (fastest.get(figure.role)?.value ?? Infinity)) fastest.set(figure.role, figure);
  }
  return [...fastest.values()];
}

function allowedValue(target: Target, figures: readonly Figure[]): number | undefined {
  if ("limit" in target) return target.limit;
  const other = fastestByRole(figures).find(({ role }) => role === target.against)?.value;
  if (other === undefined) return undefined;
  if ("speedup" in target) return other / target.speedup;
  return "timeRatio" in target ? other * target.timeRatio : other + target.extraSeconds;
}

export function judge(target: Target, value: number | undefined, figures: readonly Figure[]): Verdict {
  const allowed = allowedValue(target, figures);
  if (value === undefined || allowed === undefined) return { target };
  return { target, distance: value / allowed, met: value <= allowed };
}

export function worstFirst(results: readonly Result[]): Result[] {
  const distance = ({ value, verdicts }: Result) =>
    value === undefined ? Number.MAX_VALUE : Math.max(0, ...verdicts.map((verdict) => verdict.distance ?? 0));
  return results.toSorted((a, b) => distance(b) - distance(a));
}
