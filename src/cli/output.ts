import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import { Presets, SingleBar } from "cli-progress";
import Table from "cli-table3";
import { asFerryError } from "../base/errors.js";
import { isFolder } from "../base/paths.js";

/** The first column holds labels. The others hold figures, or text when `align` is "left". */
export function formatTable(head: string[], rows: readonly string[][], align: "left" | "right" = "right"): string {
  const table = new Table({
    head,
    colAligns: head.map((_, column) => (column === 0 ? "left" : align)),
    style: { head: [], border: [], compact: true },
  });
  table.push(...rows);
  return table.toString();
}

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

/** Finds out now, and not after a minute of work, that a result cannot be written. */
export function checkWritable(path: string, result: string): void {
  try {
    if (isFolder(path)) throw new Error("it is a folder. Name a file");
    accessSync(existsSync(path) ? path : dirname(path), constants.W_OK);
  } catch (error) {
    throw asFerryError(error, "FILE", `Cannot write the ${result} to ${path}`);
  }
}

export interface Step {
  readonly name: string;
  run(): Promise<void>;
}

/** Runs the steps in turn, with a progress bar on standard error if that is a terminal. */
export async function runSteps(steps: readonly Step[]): Promise<void> {
  // Leaving line wrap alone means that Ctrl-C has no terminal state to restore.
  const options = { format: "{bar} {percentage}% {name}", barsize: 24, clearOnComplete: true, linewrap: true };
  const bar = new SingleBar(options, Presets.shades_classic);
  bar.start(steps.length, 0, { name: "" });
  try {
    for (const [done, step] of steps.entries()) {
      bar.update(done, { name: step.name });
      await step.run();
    }
  } finally {
    bar.stop();
  }
}
