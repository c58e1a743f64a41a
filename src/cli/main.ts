#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { FerryError } from "../base/errors.js";
import { bench } from "./bench/command.js";
import { doctor } from "./doctor/command.js";
import { parseCount, parseScript, parseSize, withDeviceOptions } from "./options.js";
import { run } from "./run.js";
import { check, trace } from "./scripts.js";

const FAILURE = 1;
const WRONG_USAGE = 2;

const { version, description } = createRequire(import.meta.url)("../../../package.json");

const program = new Command("gpuferry")
  .description(description)
  .version(version)
  .enablePositionalOptions()
  .showHelpAfterError("(--help shows the usage)")
  .exitOverride();

/** Whatever follows the file belongs to the script. */
function scriptCommand(name: string): Command {
  return program
    .command(name)
    .argument("<file>", "the script, unmodified", parseScript)
    .argument("[args...]", "its arguments")
    .passThroughOptions();
}

withDeviceOptions(program.command("doctor"))
  .description("check the driver, the routes between devices, optional libraries and limits")
  .option("--json", "print the findings as JSON")
  .action(doctor);

withDeviceOptions(program.command("bench"))
  .description("measure bandwidth and latency between the host and every pair of devices")
  .option(
    "-s, --size <bytes>",
    "the size of each copy, such as 64MiB (default: 256MiB, or 16MiB on CPU devices)",
    parseSize,
  )
  .option("--html <file>", "also measure size curves, and write a page with heat maps")
  .option("--json", "print the figures as JSON")
  .action(bench);

scriptCommand("run")
  .description("run a script as several ranks")
  .requiredOption("-n, --ranks <count>", "how many", parseCount)
  .option("--threads", "use worker threads instead of processes")
  .action(run);

scriptCommand("check").description("run a script with the race checker on").action(check);

scriptCommand("trace")
  .description("run a script and record its timeline")
  .option(
    "-o, --output <file>",
    "a .html page, or else Chrome trace JSON with the page beside it",
    "gpuferry-trace.json",
  )
  .action(trace);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : WRONG_USAGE;
  } else if (error instanceof FerryError) {
    console.error(`gpuferry: ${error.message} (${error.code})`);
    process.exitCode = FAILURE;
  } else {
    throw error;
  }
}
