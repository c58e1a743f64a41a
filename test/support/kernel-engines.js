// Each way to run a kernel, behind one call that works on JavaScript arrays in place.
import assert from "node:assert/strict";
import { after, describe } from "node:test";
import { FerryError, open } from "gpuferry";
import { runDirectly } from "./kernel-direct.js";
import { targets } from "./targets.js";

async function runOn(gpu, kernel, extent, args) {
  const arrays = Object.entries(kernel.signature).filter(([, { kind }]) => kind !== "scalar");
  const placed = Object.fromEntries(
    arrays.map(([name, { dtype }]) => [name, gpu.devices[0].alloc(dtype, args[name].length)]),
  );
  try {
    await Promise.all(arrays.map(([name]) => placed[name].write(args[name])));
    gpu.launch(kernel, extent, { ...args, ...placed });
    await Promise.all(arrays.map(([name]) => placed[name].read(args[name])));
  } finally {
    for (const array of Object.values(placed)) array.dispose();
  }
}

function targetEngine({ name, options, skip }) {
  let opened;
  return {
    name,
    skip,
    runsPtx: options.backend === "cuda",
    async run(kernel, extent, args) {
      opened ??= open(options);
      await runOn(await opened, kernel, extent, args);
    },
    close: async () => (await opened)?.close(),
  };
}

const interpreter = {
  name: "interpreted PTX",
  skip: false,
  runsPtx: true,
  /** Runs only the first `items` of a launch, or a few more. */
  async run(kernel, extent, args, items) {
    const share = (items ?? Infinity) / [extent].flat().reduce((a, b) => a * b);
    const blocks = (count) => Array.from({ length: Math.min(count, Math.ceil(count * share)) }, (_, k) => k);
    const miss = runDirectly("ptx", kernel, [extent].flat(), args, { blocks });
    if (!miss) return;
    const name = Object.keys(kernel.signature)[miss.parameter];
    throw new FerryError("OUT_OF_BOUNDS", `${miss.writing ? "wrote" : "read"} ${name}[${miss.index}]`);
  },
  close() {},
};

/** Calls `define(engine)` in a suite for each. */
export function onEachEngine(define) {
  for (const engine of [...targets.filter(({ options }) => !options.isolate).map(targetEngine), interpreter]) {
    describe(engine.name, { skip: engine.skip }, () => {
      after(engine.close);
      define(engine);
    });
  }
}

export function copyOf(args) {
  return Object.fromEntries(Object.entries(args).map(([name, value]) => [name, value.slice?.() ?? value]));
}

/** What `fn` does to a copy of `args` as a plain loop. */
export function plainLoop(fn, extent, args, constants) {
  const result = copyOf(args);
  const lengths = [extent].flat();
  const loop = (index) => {
    if (index.length === lengths.length) fn(result, [...index], lengths, constants);
    else for (let k = 0; k < lengths[index.length]; k++) loop([...index, k]);
  };
  loop([]);
  return result;
}

const shown = (value) => (Object.is(value, -0) ? "-0" : String(value));

/** Bit for bit, except that any NaN equals any other. `explain(index)` adds to the message. */
export function assertSame(actual, expected, explain = () => "") {
  for (const [name, array] of Object.entries(expected)) {
    const at = ArrayBuffer.isView(array) ? array.findIndex((value, k) => !Object.is(value, actual[name][k])) : -1;
    if (at >= 0) assert.fail(`${name}[${at}] is ${shown(actual[name][at])}, not ${shown(array[at])}. ${explain(at)}`);
  }
}
