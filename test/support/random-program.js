// Random programs, run without awaiting on gpuferry and in order on plain typed arrays, and then compared.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { randomSource } from "./random.js";

const TYPES = [Uint8Array, Int16Array, Uint32Array, BigInt64Array];

const bytesOf = (view) => Buffer.from(view.buffer, view.byteOffset, view.byteLength);

/** `ferry` is the package's exports, so that an altered copy of it can be tried too. */
export function programRunner(ferry) {
  const { kernel, reads, writes, updates, u32 } = ferry;
  const mixBody = ({ from, to, salt }, [i], [n]) => {
    to[i] = Math.imul(to[i], 31) + from[n - 1 - i] + salt;
  };
  const blurBody = ({ from, to }, [i], [n]) => {
    if (i % 7 !== 3) to[i] = (i > 0 ? from[i - 1] : 1) + 3 * from[i] + (i < n - 1 ? 5 * from[i + 1] : 2);
  };
  const kernels = {
    mix: { body: mixBody, kernel: kernel({ from: reads(Uint32Array), to: updates(Uint32Array), salt: u32 }, mixBody) },
    blur: { body: blurBody, kernel: kernel({ from: reads(Uint32Array), to: writes(Uint32Array) }, blurBody) },
  };
  return async (gpu, seed, size) => {
    const folder = mkdtempSync(join(tmpdir(), "gpuferry-program-"));
    const program = new Program(gpu, kernels, randomSource(seed), size, folder);
    try {
      await program.run();
    } catch (error) {
      error.message = `${error.message}\nProgram seed ${seed}:\n${program.log.join("\n")}`;
      throw error;
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  };
}

class Program {
  arrays = [];
  pairs = [];
  recordings = [];
  checks = [];
  log = [];
  names = 0;

  /** `words` is the most 8-byte words in an array. */
  constructor(gpu, kernels, random, { steps, words }, folder) {
    Object.assign(this, { gpu, kernels, random, steps, words });
    this.buffers = [0, 1].map(() => this.twins(random.bytes(8 * words)));
    this.file = { path: join(folder, "data"), model: random.bytes(8 * words) };
    writeFileSync(this.file.path, this.file.model);
  }

  twins(bytes) {
    return { real: new Uint8Array(bytes), model: new Uint8Array(bytes) };
  }

  async run() {
    for (let count = 0; count < 4; count++) this.allocate();
    const queued = ["set", "set", "set", "shift", "fill", "copyAll", "mix", "remix", "blur", "blur"];
    const others = [
      "write",
      "write",
      "read",
      "read",
      "check",
      "access",
      "load",
      "store",
      "replace",
      "record",
      "replay",
    ];
    for (let step = 0; step < this.steps; step++) {
      const name = this.random.pick([...queued, ...others, "wait"]);
      if (name === "wait") await this.wait();
      else if (queued.includes(name)) this[name]()();
      else this[name]();
    }
    for (const entry of [...this.arrays, ...this.pairs.flat()]) this.check(this.whole(entry));
    await Promise.all(this.checks);
    await this.gpu.idle();
    for (const { real, model } of this.buffers) assert.ok(bytesOf(real).equals(model), "a JavaScript buffer differs");
    assert.ok(readFileSync(this.file.path).equals(this.file.model), "the file differs");
    for (const each of [...this.recordings, ...this.arrays, ...this.pairs.flat()]) each.real.dispose();
  }

  make(kind, words, options) {
    const { gpu, random } = this;
    const name = `${kind}${this.names++}`;
    const device = random.pick(gpu.devices);
    const real = {
      device: () => device.alloc(BigInt64Array, words, { label: name }),
      pinned: () => gpu.pinned(BigInt64Array, words, { label: name, writeCombined: random.below(8) === 0 }),
      sharded: () => gpu.shard(BigInt64Array, words, { label: name, ...options }),
    }[kind]();
    this.log.push(`${name} = ${words} words ${JSON.stringify(kind === "device" ? device.index : options)}`);
    return { name, kind, real, model: new BigInt64Array(words) };
  }

  allocate() {
    const { random, gpu } = this;
    const words = random.pick([random.below(4), this.words, 1 + random.below(this.words)]);
    const cuts = [0, ...gpu.devices.slice(1).map(() => random.below(words + 1)), words].sort((a, b) => a - b);
    const sizes = random.below(2) ? cuts.slice(1).map((cut, index) => cut - cuts[index]) : undefined;
    const options = { sizes, halo: 1 + random.below(2), periodic: random.below(2) === 0 };
    this.arrays.push(this.make(random.pick(["device", "device", "pinned", "sharded"]), words, options));
    if (this.pairs.length === 0) this.pairs.push([0, 1].map(() => this.make("sharded", words, options)));
  }

  replace() {
    const [entry] = this.arrays.splice(this.random.below(this.arrays.length), 1);
    this.log.push(`dispose ${entry.name}`);
    entry.real.dispose();
    this.lastMix = undefined;
    if (this.random.below(4) === 0) for (const each of this.pairs.pop()) each.real.dispose();
    this.allocate();
  }

  /** Always the same objects, so that launches repeat. */
  whole(entry, Type = Uint8Array) {
    entry[Type.name] ??= { ...entry, real: entry.real.view(Type), model: new Type(entry.model.buffer) };
    return entry[Type.name];
  }

  anyEntry() {
    return this.random.pick([...this.arrays, ...this.pairs[0]]);
  }

  /** Views of one type and one length, at random places in the given arrays. */
  views(entries, Type = this.random.pick(TYPES)) {
    const wholes = entries.map((entry) => this.whole(entry, Type));
    const most = Math.min(...wholes.map(({ model }) => model.length));
    const length = this.random.pick([most, this.random.below(most + 1), this.random.below(Math.min(most, 9) + 1)]);
    return wholes.map(({ name, kind, real, model }) => {
      const begin = this.random.below(model.length - length + 1);
      const end = begin + length;
      const label = `${name}.${Type.name}[${begin}:${end}]`;
      return { name: label, kind, real: real.subarray(begin, end), model: model.subarray(begin, end) };
    });
  }

  // Each of these makes its call, and returns what does the same to the model.

  set([to, from] = this.views([this.anyEntry(), this.anyEntry()])) {
    this.log.push(`${to.name} <- ${from.name}`);
    to.real.set(from.real);
    return () => to.model.set(from.model);
  }

  shift() {
    const entry = this.anyEntry();
    return this.set(this.views([entry, entry]));
  }

  fill() {
    const [{ name, real, model }] = this.views([this.anyEntry()]);
    const number = this.random.below(2 ** 32);
    const value = model instanceof BigInt64Array ? BigInt(number) * 0x9e3779b1n : number;
    this.log.push(`${name} <- ${value}`);
    real.fill(value);
    return () => model.fill(value);
  }

  copyAll() {
    const pairs = Array.from({ length: this.random.below(9) }, () => this.views([this.anyEntry(), this.anyEntry()]));
    this.log.push(`copyAll ${pairs.map(([to, from]) => `${to.name} <- ${from.name}`).join(", ")}`);
    this.gpu.copyAll(
      pairs.map(([to]) => to.real),
      pairs.map(([, from]) => from.real),
    );
    return () => {
      for (const [to, from] of pairs) to.model.set(from.model);
    };
  }

  mix() {
    const target = this.anyEntry();
    const source = this.anyEntry();
    if (target.kind === "sharded" || target === source) return () => {};
    const [to, from] = this.views([target, source], Uint32Array);
    this.lastMix = [to, from];
    return this.launch("mix", to, from, { salt: this.random.below(2 ** 32) });
  }

  remix() {
    return this.lastMix ? this.launch("mix", ...this.lastMix, { salt: this.random.below(2) }) : () => {};
  }

  blur() {
    const [to, from] = this.pairs[0].reverse().map((entry) => this.whole(entry, Uint32Array));
    return this.launch("blur", to, from, {});
  }

  launch(name, to, from, scalars) {
    const { kernel, body } = this.kernels[name];
    const { length } = to.model;
    this.log.push(`${to.name} <- ${name} ${from.name}`);
    this.gpu.launch(kernel, length, { to: to.real, from: from.real, ...scalars });
    return () => {
      const args = { to: to.model, from: from.model, ...scalars };
      for (let index = 0; index < length; index++) body(args, [index], [length]);
    };
  }

  // These cannot be recorded, and update the model themselves.

  record() {
    this.log.push("record {");
    const effects = [];
    const real = this.gpu.record(() => {
      for (let count = this.random.below(5); count > 0; count--) {
        effects.push(this[this.random.pick(["set", "shift", "fill", "copyAll", "mix", "blur", "blur"])]());
      }
    });
    this.log.push("}");
    if (this.recordings.length === 2) this.recordings.shift().real.dispose();
    this.recordings.push({ real, effects });
    this.replay();
  }

  replay() {
    if (this.recordings.length === 0) return;
    const index = this.random.below(this.recordings.length);
    const times = this.random.below(4);
    this.log.push(`replay ${index} x${times}`);
    this.recordings[index].real.replay(times);
    for (let round = 0; round < times; round++) for (const effect of this.recordings[index].effects) effect();
  }

  /** A byte view of an array, and an equally long range of something that holds `available` bytes. */
  bytesAndOffset(available) {
    const [view] = this.views([this.anyEntry()], Uint8Array);
    return [view, this.random.below(Math.max(0, available - view.model.length) + 1)];
  }

  withBuffer(verb) {
    const buffer = this.random.pick(this.buffers);
    const [view, offset] = this.bytesAndOffset(buffer.model.length);
    const end = offset + view.model.length;
    this.log.push(`${view.name}.${verb} buffer${this.buffers.indexOf(buffer)}[${offset}:]`);
    view.real[verb](buffer.real.subarray(offset, end));
    return [view.model, buffer.model.subarray(offset, end)];
  }

  write() {
    const [array, buffer] = this.withBuffer("write");
    array.set(buffer);
  }

  read() {
    const [array, buffer] = this.withBuffer("read");
    buffer.set(array);
  }

  load() {
    const { path, model } = this.file;
    const [view, offset] = this.bytesAndOffset(model.length);
    if (view.model.length > model.length) return;
    this.log.push(`${view.name} <- file[${offset}:]`);
    view.real.write({ path, offset });
    view.model.set(model.subarray(offset, offset + view.model.length));
  }

  store() {
    const { path, model } = this.file;
    const [view, at] = this.bytesAndOffset(model.length);
    const offset = this.random.below(4) === 0 ? undefined : at;
    this.log.push(`file[${offset}:] <- ${view.name}`);
    view.real.read({ path, offset });
    const kept = offset === undefined ? [] : [model.subarray(0, offset), model.subarray(offset + view.model.length)];
    this.file.model = Buffer.concat(kept.toSpliced(1, 0, view.model));
  }

  expect(promise, { name, model }) {
    const expected = Buffer.from(bytesOf(model));
    const at = this.log.length;
    const check = promise.then((got) => assert.ok(bytesOf(got).equals(expected), `${name} differs at line ${at}`));
    check.catch(() => {});
    this.checks.push(check);
  }

  check(view = this.views([this.anyEntry()])[0]) {
    this.log.push(`check ${view.name}`);
    this.expect(view.real.read(), view);
  }

  access() {
    const entry = this.arrays.find(({ kind }) => kind === "pinned");
    if (!entry) return;
    const [view] = this.views([entry]);
    const [real, model] = [view.real.subarray(0, 4096), view.model.subarray(0, 4096)];
    this.log.push(`access ${view.name}`);
    const reverse = (elements) => elements.reverse().slice();
    this.expect(real.access(reverse), { name: view.name, model: reverse(model) });
  }

  async wait() {
    this.log.push("wait");
    await (this.random.below(2) ? this.anyEntry().real.ready() : new Promise(setImmediate));
  }
}
