import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createCipheriv } from "node:crypto";
import { fileURLToPath } from "node:url";
import { bufferAt } from "../../dist/src/base/native.js";
import { openCpu } from "../../dist/src/driver/cpu/driver.js";
import { openCuda } from "../../dist/src/driver/cuda/driver.js";

export const openDriver = async (backend) => (backend === "cuda" ? openCuda() : openCpu({ devices: 2 }));

export const slice = (region, offset, bytes = region.bytes - offset) => ({ address: region.address + offset, bytes });
export const copy = (to, from, peer) => ({ kind: "copy", reads: [from], writes: [to], peer });
export const copyMany = (writes, reads) => ({ kind: "copyMany", reads, writes });
export const fill = (to, low, high = low) => ({ kind: "fill", reads: [], writes: [to], low, high });

export function replay(graph) {
  const commands = graph.nodes.map((node) => node.command);
  return { kind: "replay", graph, reads: commands.flatMap((c) => c.reads), writes: commands.flatMap((c) => c.writes) };
}

/** The same bytes for the same seed. */
export function noise(bytes, seed = 1) {
  return createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(bytes));
}

export function assertBytes(actual, expected) {
  if (Buffer.compare(actual, expected) === 0) return;
  const at = expected.findIndex((byte, index) => byte !== actual[index]);
  assert.fail(`byte ${at} of ${expected.length} is ${actual[at]}, not ${expected[at]}`);
}

/** A context and a stream. Whatever it makes is given back by `release`, last first. */
export class Rig {
  #undo = [];

  constructor(driver, context) {
    this.driver = driver;
    this.context = context;
    this.stream = this.newStream();
  }

  defer(undo) {
    this.#undo.push(undo);
  }

  release() {
    while (this.#undo.length > 0) this.#undo.pop()();
  }

  newStream() {
    const stream = this.driver.createStream(this.context, 0, "test");
    this.defer(() => this.driver.destroyStream(stream));
    return stream;
  }

  event(timed = false) {
    const event = this.driver.createEvent(this.context, timed);
    this.defer(() => this.driver.destroyEvent(event));
    return event;
  }

  device(bytes, exportable = false) {
    const address = this.driver.allocate(this.context, bytes, exportable);
    this.defer(() => this.driver.free(this.context, address));
    return { address, bytes };
  }

  pinned(bytes, writeCombined = false) {
    const mapping = this.driver.allocatePinned(this.context, bytes, writeCombined);
    this.defer(() => this.driver.freePinned(this.context, mapping));
    return { address: mapping.address, bytes, view: Buffer.from(bufferAt(mapping.host, bytes)) };
  }

  graph(nodes) {
    const graph = this.driver.createGraph(nodes);
    this.defer(() => this.driver.destroyGraph(graph));
    return graph;
  }

  until(event) {
    const deadline = Date.now() + 20_000;
    while (!this.driver.query(event)) {
      assert.ok(Date.now() < deadline, "the event was never reached");
      this.driver.advance();
    }
  }

  /** Runs the commands and waits for them. */
  run(...commands) {
    for (const command of commands) this.driver.enqueue(this.stream, command);
    const event = this.event();
    this.driver.record(this.stream, event);
    this.until(event);
  }

  write(region, data) {
    const stage = this.pinned(data.length);
    stage.view.set(data);
    this.run(copy(region, stage));
    return region;
  }

  upload(data) {
    return this.write(this.device(data.length), data);
  }

  read(region) {
    const stage = this.pinned(region.bytes);
    this.run(copy(stage, region));
    return Buffer.from(stage.view);
  }
}

/** Runs driver-child.js and returns what it reports. */
export function inChild(args, env = {}) {
  const script = fileURLToPath(new URL("driver-child.js", import.meta.url));
  return JSON.parse(
    execFileSync(process.execPath, [script, ...args], { env: { ...process.env, ...env }, timeout: 60_000 }),
  );
}
