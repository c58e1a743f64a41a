import { Presets, SingleBar } from "cli-progress";
import Table from "cli-table3";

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
