import { formatBytes } from "../src/base/text.js";
import { formatNumber, formatSeconds, gigabytesPerSecond } from "../src/cli/measure/units.js";
import { fastestByRole, type Result, type Verdict } from "./verdict.js";
import type { Figure, Target } from "./workload.js";

/** Fixed, so that each result can be printed as it comes. A negative width aligns to the right. */
const WIDTHS = [-2, 42, -10, 33, -10, -11, 13, 6];

function line(cells: readonly string[]): string {
  const padded = WIDTHS.map((width, i) =>
    width < 0 ? (cells[i] ?? "").padStart(-width) : (cells[i] ?? "").padEnd(width),
  );
  return padded.join("  ").trimEnd();
}

export const HEADING = line(["#", "workload", "gpuferry", "compared with", "its figure", "ratio", "target"]);

function formatValue(value: number, { bytes, unit }: Result): string {
  if (unit === "bytes") return formatBytes(Math.max(0, value));
  return bytes === undefined ? formatSeconds(value) : `${formatNumber(gigabytesPerSecond(bytes, value))} GB/s`;
}

function formatTarget(target: Target, result: Result): string {
  if ("limit" in target) return `≤ ${formatValue(target.limit, result)}`;
  if ("speedup" in target) return `≥ ${target.speedup}×`;
  return "timeRatio" in target ? `≤ ${target.timeRatio}× time` : `≤ +${formatSeconds(target.extraSeconds)}`;
}

/** In the terms of the target: a speed-up, unless that limits the time. */
function formatRatio(ours: number, theirs: number, target: Target | undefined): string {
  if (target && "timeRatio" in target) return `${formatNumber(ours / theirs)}× time`;
  if (target && "extraSeconds" in target) return (ours < theirs ? "-" : "+") + formatSeconds(Math.abs(ours - theirs));
  return `${formatNumber(theirs / ours)}×`;
}

function verdictCells(verdict: Verdict | undefined, result: Result): string[] {
  if (!verdict) return [];
  return [formatTarget(verdict.target, result), verdict.met === undefined ? "-" : verdict.met ? "met" : "MISSED"];
}

function comparisonCells(figure: Figure, result: Result): string[] {
  const verdict = result.verdicts.find(({ target }) => "against" in target && target.against === figure.role);
  const ratio = result.value === undefined ? "" : formatRatio(result.value, figure.value, verdict?.target);
  return [`${figure.role}: ${figure.name}`, formatValue(figure.value, result), ratio, ...verdictCells(verdict, result)];
}

export function formatResult(result: Result): string {
  const limits = result.verdicts.filter(({ target }) => "limit" in target);
  const [first = [], ...others] = [
    ...fastestByRole(result.figures).map((figure) => comparisonCells(figure, result)),
    ...limits.map((verdict) => ["", "", "", ...verdictCells(verdict, result)]),
  ];
  const ours = result.value === undefined ? "FAILED" : formatValue(result.value, result);
  return [
    line([String(result.row ?? ""), result.title, ours, ...first]),
    ...others.map((cells) => line(["", "", "", ...cells])),
    ...result.errors.map((error) => error.trim().replace(/^/gm, "      ! ")),
  ].join("\n");
}

export function formatSummary(results: readonly Result[]): string {
  const count = (met: boolean | undefined) => results.flatMap((r) => r.verdicts).filter((v) => v.met === met).length;
  const failed = results.filter(({ errors }) => errors.length > 0).length;
  return `Targets: ${count(true)} met, ${count(false)} missed, ${count(undefined)} not judged. Failures: ${failed}.`;
}
