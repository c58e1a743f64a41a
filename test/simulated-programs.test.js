import assert from "node:assert/strict";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as ferry from "gpuferry";
import * as testing from "gpuferry/testing";
import { folderFor, runProgram } from "./support/program.js";
import { simulatedRunner } from "./support/simulated-programs.js";

test("random programs agree with plain JavaScript on 2,000 simulated machines and schedules", async () => {
  const run = simulatedRunner(ferry, testing);
  for (let seed = 1; seed <= 2000; seed++) await run(seed);
});

// Each takes one kind of wait out of a copy of the built library.
const MUTANTS = {
  "a read after a write": ["memory/history.js", "follow(reader, segment.writer);"],
  "a write after a write": ["memory/history.js", "follow(writer, segment.writer);"],
  "a write after the latest read": ["memory/history.js", "follow(writer, segment.reader);"],
  "a write after earlier reads": ["memory/history.js", "follow(writer, reader);"],
  "one stream for another": ["schedule/lane.js", "this.driver.wait(this.stream, mark.event, note);"],
  "the host for a stream": ["schedule/scheduler.js", "(ticketWillDo && earlier.queue)", "earlier.queue"],
  "a stream for the host": ["schedule/scheduler.js", "(ticketWillDo && earlier.queue)", "ticketWillDo"],
  "a chunk for its transfer's predecessors": ["schedule/scheduler.js", "step.follow(earlier);"],
  "a transfer for its chunks": ["schedule/scheduler.js", "operation.follow(step);"],
  "a graph node for another": ["schedule/graph.js", "!implied.has(index)", "false"],
};

for (const [kind, [file, line, replacement = ";"]] of Object.entries(MUTANTS)) {
  test(`those programs fail without the wait of ${kind}`, (t) => {
    const copy = folderFor(t);
    cpSync(new URL("../dist/src", import.meta.url), join(copy, "src"), { recursive: true });
    symlinkSync(new URL("../node_modules", import.meta.url), join(copy, "node_modules"));
    writeFileSync(join(copy, "package.json"), '{ "type": "module" }');
    const source = readFileSync(join(copy, "src", file), "utf8");
    assert.equal(source.split(line).length, 2, `${file} should have "${line}" once`);
    writeFileSync(join(copy, "src", file), source.replace(line, replacement));

    const load = (path) => `await import(${JSON.stringify(path)})`;
    const program = `
      const { simulatedRunner } = ${load(import.meta.resolve("./support/simulated-programs.js"))};
      const run = simulatedRunner(${load(join(copy, "src/index.js"))}, ${load(join(copy, "src/testing/index.js"))});
      for (let seed = 1; seed <= 200; seed++) await run(seed);`;
    const { status, stderr } = runProgram(t, program);
    assert.equal(status, 1);
    assert.match(stderr, /RACE|differs|USE_AFTER_FREE/);
  });
}
