// Tiny kernels for the driver's tests, each as PTX and as JavaScript.
import { bufferAt } from "../../dist/src/base/native.js";

export const ptx = (body) => `.version 6.0\n.target sm_50\n.address_size 64\n${body}`;

export function launch(image, values, { reads = [], writes = [], ...shape } = {}) {
  return { kind: "launch", image, grid: [1, 1, 1], block: [1, 1, 1], sharedMemory: 0, values, reads, writes, ...shape };
}

function image(entry, parameters, body, run) {
  const declared = parameters.map((type, index) => `.param .${type.replace("i", "s")} p${index}`);
  const registers = ".reg .b32 %r<4>; .reg .b64 %d<4>; .reg .pred %p;";
  return {
    entry,
    parameters,
    code: () =>
      ptx(`.extern .shared .b8 scratch[];\n.visible .entry ${entry}(${declared}) {\n${registers}\n${body}\nret;\n}`),
    host: (values) => ({ items: 1, run: () => run(...values) }),
  };
}

/** In an order that needs padding. */
export const ECHO_TYPES = ["i32", "f64", "f32", "i64", "u32", "u64", "f32"];

/** Writes each value at the start of its own 8 bytes. */
export function encodeEcho(values, into) {
  const view = new DataView(into);
  const setters = { i32: "setInt32", u32: "setUint32", f32: "setFloat32", f64: "setFloat64" };
  for (const [index, type] of ECHO_TYPES.entries()) {
    if (type in setters) view[setters[type]](8 * index, values[index], true);
    else view.setBigInt64(8 * index, BigInt(values[index]), true);
  }
  return new Uint8Array(into);
}

const echoLine = (type, index) => {
  const [bits, register] = type.endsWith("64") ? ["b64", "%d1"] : ["b32", "%r1"];
  return `ld.param.${bits} ${register}, [p${index + 1}]; st.global.${bits} [%d0 + ${8 * index}], ${register};`;
};

export const echo = image(
  "echo",
  ["u64", ...ECHO_TYPES],
  `ld.param.u64 %d0, [p0];\n${ECHO_TYPES.map(echoLine).join("\n")}`,
  (address, ...values) => encodeEcho(values, bufferAt(address, 8 * ECHO_TYPES.length)),
);

const cell = (address) => new Uint32Array(bufferAt(address, 4));

/** `*to = 3 * *a + *b + 1` in 32 bits, so the result depends on the order of the launches. */
export const mixImage = image(
  "mix",
  ["u64", "u64", "u64"],
  `ld.param.u64 %d0, [p0]; ld.param.u64 %d1, [p1]; ld.param.u64 %d2, [p2];
  ld.global.u32 %r1, [%d1]; ld.global.u32 %r2, [%d2];
  mad.lo.u32 %r0, %r1, 3, %r2; add.u32 %r0, %r0, 1; st.global.u32 [%d0], %r0;`,
  (to, a, b) => cell(to).fill(mixed(cell(a)[0], cell(b)[0])),
);
export const mixed = (a, b) => (3 * a + b + 1) >>> 0;
export const mix = (to, a, b) => launch(mixImage, [to.address, a.address, b.address], { reads: [a, b], writes: [to] });

const delayImage = image(
  "delay",
  [],
  `mov.u64 %d0, %globaltimer; add.u64 %d0, %d0, 50000000;
  AGAIN: mov.u64 %d1, %globaltimer; setp.lt.u64 %p, %d1, %d0; @%p bra AGAIN;`,
  () => {},
);
/** Holds a GPU's stream for 50 ms. CPU devices stand still anyway until they are advanced. */
export const delay = launch(delayImage, []);

const SHAPE_REGISTERS = ["nctaid.x", "nctaid.y", "nctaid.z", "ntid.x", "ntid.y", "ntid.z", "dynamic_smem_size"];

/** GPUs only: writes the grid, the block and the bytes of shared memory that it was launched with. */
export const shapeImage = image(
  "shape",
  ["u64"],
  `ld.param.u64 %d0, [p0];
  ${SHAPE_REGISTERS.map((name, index) => `mov.u32 %r0, %${name}; st.global.u32 [%d0 + ${4 * index}], %r0;`).join("\n")}`,
);
