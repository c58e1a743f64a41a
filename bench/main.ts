import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { GiB } from "../src/base/text.js";
import { randomBytes, scratchBytes } from "../src/cli/measure/data.js";
import { exitOnSignals } from "../src/cli/signals.js";
import { open } from "../src/index.js";
import { bareDriver } from "./bare/driver.js";
import { Peers } from "./peers.js";
import { formatResult, formatSummary, HEADING } from "./report.js";
import { runWorkload, type Setting } from "./runner.js";
import { type Result, worstFirst } from "./verdict.js";
import { groups, select } from "./workloads/index.js";

const catalogue = Object.entries(groups).map(
  ([group, members]) => `  ${group}: ${members.map(({ row, name }) => (row ? `${row} ${name}` : name)).join(", ")}`,
);
const command = new Command("npm run bench --")
  .description("Times gpuferry beside PyTorch, CuPy and the bare driver. PYTHON names the interpreter for the peers.")
  .argument("[workloads...]", "numbers, names or groups (default: all but the sizes)")
  .option("--json <file>", "also write every figure to a file")
  .option("--no-peers", "leave out PyTorch and CuPy")
  .option("--small", "use small sizes, only to show that the workloads work")
  .addHelpText("after", `\nGroups and workloads:\n${catalogue.join("\n")}`)
  .parse();
const options = command.opts<{ json?: string; peers: boolean; small?: boolean }>();
const unknown = command.args.find((word) => select([word]).length === 0);
if (unknown !== undefined) command.error(`There is no workload "${unknown}". --help lists them.`, { exitCode: 2 });
const workloads = select(command.args);

const folder = mkdtempSync(join(tmpdir(), "gpuferry-bench-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
exitOnSignals();

const probe = await open();
const { backend } = probe;
const machine = `${probe.devices.length} × ${probe.devices[0].name}, ${availableParallelism()} cores, Node ${process.version}`;
await probe.close();

const onGpu = backend === "cuda";
const peers = onGpu && options.peers ? new Peers(folder) : undefined;
const setting: Setting = { backend, small: options.small ?? false, folder, peers };
if (onGpu) bareDriver(); // Holds the primary context, which each workload would otherwise create again.
if (peers && !setting.small) {
  // Nothing may be timed while Python starts, so the large buffers are made now.
  randomBytes(GiB);
  scratchBytes(GiB).fill(0);
}
const { versions, error } = (await peers?.started) ?? {};
if (!versions) setting.peers = undefined;

const notes: string[] = [];
if (!onGpu) notes.push("No GPU: the peers and the bare driver are left out, and GPU workloads run small, unjudged.");
else if (!versions) notes.push(`The peers are left out: ${error?.split("\n").at(-1) ?? "--no-peers"}`);
if (setting.small) notes.push("Sizes are small, so no target is judged.");
console.log([versions ? `${machine}, ${versions}` : machine, ...notes, "", HEADING].join("\n"));

const results: Result[] = [];
const secondsSpent: Record<string, number> = {};
for (const workload of workloads) {
  if (workload.needsGpu && !onGpu) {
    notes.push(`${workload.name} is left out: ${workload.needsGpu}.`);
    console.log(`    ${notes.at(-1)}`);
    continue;
  }
  const start = performance.now();
  const held: Result[] = [];
  for await (const result of runWorkload(workload, setting)) {
    results.push(result);
    if (workload.sweep) held.push(result);
    else console.log(formatResult(result));
    secondsSpent[workload.name] = (performance.now() - start) / 1000;
    if (options.json)
      writeFileSync(options.json, `${JSON.stringify({ machine, versions, notes, secondsSpent, results }, null, 1)}\n`);
  }
  for (const result of worstFirst(held)) console.log(formatResult(result));
}

const summary = `\n${formatSummary(results)} Took ${process.uptime().toFixed(0)} s.\n`;
// Exits outright, since a measurement that hung may still hold the process open.
process.stdout.write(summary, () => process.exit(results.some(({ errors }) => errors.length > 0) ? 1 : 0));
