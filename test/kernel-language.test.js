import assert from "node:assert/strict";
import { test } from "node:test";
import { f32, f64, i32, kernel, reads, u32, updates, writes } from "gpuferry";
import { runDirectly } from "./support/kernel-direct.js";

const SIGNATURE = {
  x: reads(Float32Array),
  out: writes(Float32Array),
  counts: updates(Int32Array),
  big: updates(BigInt64Array),
  n: i32,
};
const define = (body, options) =>
  kernel(
    SIGNATURE,
    new Function("args, index", `const { x, out, counts, big, n } = args, [i] = index;\n${body}`),
    options,
  );

/** The body, the part of it that the error underlines, and part of the remedy. */
const REFUSALS = [
  ["x[i] = 1", "x[i]", "updates()"],
  ["args.x[i]++", "args.x[i]", "updates()"],
  ["const alias = x; alias[0] = 1", "alias[0]", "updates()"],
  ["counts[0] = out[i]", "out[i]", "updates()"],
  ["out[i] += 1", "out[i]", "updates()"],
  ["out[i] = radius", "radius", "constants: { radius }"],
  ["out[i] = settings.radius", "settings", "constants"],
  ["out[i] = args.y[i]", "args.y", "x, out, counts, big, n"],
  ["out[i] = x.byteLength", "x.byteLength", "elements and length"],
  ["out.length = 0", "out.length", "elements"],
  ["out[i] = index[3]", "index[3]", "[0], [1] and [2]"],
  ["out[i] = index[n]", "n", "axis"],
  ["out[i] = x", "x", "x[i]"],
  ["out[i] = (n ? x : counts)[i]", "x", "x[i]"],
  ["let from = x; from = counts", "from", "second variable"],
  ["out.fill(0)", "out.fill", "loop"],
  ["total += x[i]", "total", "constants"],
  ["total = 1", "total", "array"],
  ["args.n = 1", "args.n", "elements"],
  ["n = 1", "n", "let"],
  ["let a; if (n) a = 1; out[i] = a", "a", "where it is declared"],
  ["out[i] = late; var late = 1", "late", "where it is declared"],
  ["for (let k = 0; k < 2; k++) { let a; if (k) out[i] = a; a = 1; }", "a", "where it is declared"],
  ["let a = 1; a = n > 0", "a", "Keep to one"],
  ["out[i] = (n > 0) === 1", "(n > 0) === 1", "Number()"],
  ["out[n > 0] = 1", "n > 0", "Number()"],
  ["out[i] = 'a'", "'a'", "number"],
  ["out[i] = undefined", "undefined", "NaN"],
  ["out[i] = x[i] ?? 0", "x[i] ?? 0", "with if"],
  ["out[i] = x?.[i]", "x?.[i]", "with if"],
  ["out[i] = typeof n", "typeof n", "numbers"],
  ["const pair = [1, 2]", "[1, 2]", "one variable for each"],
  ["const [a = 1] = index", "a = 1", "Name each"],
  ["const twice = (a) => 2 * a", "(a) => 2 * a", "where it is called"],
  ["const twice = __name((a) => 2 * a, 'twice')", "(a) => 2 * a", "where it is called"],
  ["out[i] = twice(1); function twice(a) {}", "function twice(a) {}", "where it is called"],
  ["out[i] = helper(i)", "helper", "body here"],
  ["console.log(i)", "console.log", "only Math"],
  ["out[i] = Math.random()", "Math.random", "Math.imul"],
  ["out[i] = Math.constructor(1)", "Math.constructor", "only Math"],
  ["out[i] = Math.sqrt(1, 2)", "Math.sqrt(1, 2)", "one argument"],
  ["out[i] = Math.max(...index)", "...index", "Name each"],
  ["for (const a of x) {}", "for (const a of x) {}", "k < count"],
  ["switch (n) {}", "switch (n) {}", "else if"],
  ["throw 1;", "throw 1;", "flag"],
  ["Atomics.add(out, 0, 1)", "Atomics.add(out, 0, 1)", "gpu.reduce"],
  ["Atomics.wait(counts, 0, 1)", "Atomics.wait(counts, 0, 1)", "Atomics.add"],
  ["out[i] = Atomics.load(counts, 0)", "Atomics.load(counts, 0)", "Atomics.add"],
  ["out[index] = 1", "index", "(args, [i])"],
  ["big[i] += 1n", "big[i]", "Number()"],
  ["big[i] = i", "big[i]", "BigInt()"],
  ["out[i] = big[i]", "out[i]", "Number()"],
  ["big[i] = BigInt(x[i])", "BigInt(x[i])", "| 0"],
  ["out[i] = x[i + n / 2]", "x[i + n / 2]", "Math.floor", { precision: "f32" }],
];

for (const [body, culprit, remedy, options] of REFUSALS) {
  test(`refuses ${body}`, () => {
    assert.throws(
      () => define(body, options),
      ({ code, message }) => {
        const [line, underline] = message.split("\n").slice(-2);
        assert.equal(code, "KERNEL_LANGUAGE");
        assert.equal(line.slice(underline.indexOf("^"), underline.length), culprit);
        assert.ok(message.includes(remedy), message);
        return true;
      },
    );
  });
}

test("refuses what is not a plain function with source", () => {
  for (const fn of [async () => {}, function* () {}, Math.abs, (() => {}).bind(null), class {}]) {
    assert.throws(() => kernel({}, fn), { code: "KERNEL_LANGUAGE" });
  }
});

test("refuses kernels past its limits", () => {
  const variables = Array.from({ length: 1001 }, (_, k) => `v${k} = 0`);
  assert.throws(() => define("out[i] = 1;".repeat(10_000)), /longer than 100000/);
  assert.throws(() => define(`out[i] = n${"+n".repeat(300)}`), /250 levels/);
  assert.throws(() => define(`out[i] = n${"+n".repeat(30_000)}`), /250 levels/);
  assert.throws(() => define(`let ${variables}`), /1000 variables/);
});

test("loops nested to the limit compile for both back ends", () => {
  const nested = define(`${"for (let k = 0; k < n; k++) ".repeat(200)} counts[0]++;`);
  for (const engine of ["host", "ptx"]) {
    const args = {
      x: new Float32Array(1),
      out: new Float32Array(1),
      counts: new Int32Array(1),
      big: new BigInt64Array(1),
      n: 1,
    };
    runDirectly(engine, nested, [1], args);
    assert.equal(args.counts[0], 1);
  }
});

test("methods and function expressions are kernels too, and give their names", () => {
  const { method } = {
    method({ out }, [i]) {
      out[i] = 1;
    },
  };
  assert.equal(kernel(SIGNATURE, method).name, "method");
  assert.equal(kernel(SIGNATURE, function named() {}).name, "named");
  assert.equal(kernel(SIGNATURE, () => {}, { name: "given" }).name, "given");
});

test("names are never code", () => {
  const name = '"]; throw 1; /* ret; */';
  const fn = new Function(
    "args, [values]",
    `const $t0 = 2, v1 = 3, small = 4; args[${JSON.stringify(name)}][values] = $t0 * v1 * small`,
  );
  for (const engine of ["host", "ptx"]) {
    const args = { [name]: new Uint8Array(1) };
    runDirectly(engine, kernel({ [name]: writes(Uint8Array) }, fn, { name }), [1], args);
    assert.equal(args[name][0], 24);
  }
});

test("wrong signatures and options are named", () => {
  const wrong = [
    [() => kernel(null, () => {}), /signature is an object/],
    [() => kernel({ x: Float32Array }, () => {}), /reads\(Type\)/],
    [() => kernel({ x: reads }, () => {}), /reads\(Type\)/],
    [() => reads(Array), /element type/],
    [() => kernel(Object.fromEntries(Array.from({ length: 41 }, (_, k) => [`a${k}`, f32])), () => {}), /at most 40/],
    [() => kernel({}, "x => x"), /takes a function/],
    [() => kernel({}, () => {}, { precision: "half" }), /"f32" or "f64"/],
    [() => kernel({}, () => {}, { constant: {} }), /no option 'constant'/],
    [() => kernel({}, () => {}, { constants: { table: [1] } }), /array argument/],
  ];
  for (const [attempt, message] of wrong) assert.throws(attempt, { code: "INVALID_ARGUMENT", message });
});

test("a scalar must be of its type", () => {
  for (const [type, value] of [
    [i32, 2 ** 31],
    [i32, 0.5],
    [i32, NaN],
    [u32, -1],
    [u32, 2 ** 32],
    [f32, "1"],
    [f64, 1n],
  ]) {
    const attempt = () =>
      runDirectly(
        "host",
        kernel({ rate: type }, () => {}),
        [1],
        { rate: value },
      );
    assert.throws(attempt, {
      code: typeof value === "number" ? "INVALID_ARGUMENT" : "TYPE_MISMATCH",
      message: /'rate'/,
    });
  }
});
