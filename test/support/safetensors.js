import { readFileSync, writeFileSync } from "node:fs";

/** Bits in one element of every dtype of the format. */
export const BITS = {
  ...{ F64: 64, I64: 64, U64: 64, C64: 64, F32: 32, I32: 32, U32: 32, F16: 16, BF16: 16, I16: 16, U16: 16 },
  ...{ I8: 8, U8: 8, BOOL: 8, F8_E4M3: 8, F8_E5M2: 8, F8_E8M0: 8, F8_E4M3FNUZ: 8, F8_E5M2FNUZ: 8 },
  ...{ F6_E2M3: 6, F6_E3M2: 6, F4: 4 },
};

export const byteLengthOf = (dtype, shape) => shape.reduce((bytes, length) => bytes * length, BITS[dtype] / 8);
export const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

/** A tensor whose bytes depend on `seed`. */
export function tensor(dtype, shape, seed = 1) {
  const data = Buffer.alloc(byteLengthOf(dtype, shape));
  for (let at = 0; at < data.length; at++) data[at] = Math.imul(at + seed * 7919, 0x9e3779b1) >>> 24;
  return { dtype, shape, data };
}

/** A file with any header at all, given as text, bytes or an object. */
export function rawFile(header, data = Buffer.alloc(0)) {
  const json = Buffer.from(typeof header === "string" || Buffer.isBuffer(header) ? header : JSON.stringify(header));
  return Buffer.concat([bytesOf(BigUint64Array.of(BigInt(json.length))), json, data]);
}

/** Tensors in the order given and with no padding, so that most are unaligned. */
export function encodeFile(tensors, metadata) {
  let end = 0;
  const entries = [...tensors].map(([name, { dtype, shape, data }]) => {
    end += data.length;
    return [name, { dtype, shape, data_offsets: [end - data.length, end] }];
  });
  const header = Object.fromEntries([...entries.reverse(), ["__metadata__", metadata]]);
  return rawFile(header, Buffer.concat([...tensors].map(([, { data }]) => data)));
}

export function writeFile(path, tensors, metadata) {
  writeFileSync(path, encodeFile(tensors, metadata));
  return path;
}

export function readFile(path) {
  const file = readFileSync(path);
  const start = 8 + Number(file.readBigUInt64LE());
  const { __metadata__: metadata, ...header } = JSON.parse(file.toString("utf8", 8, start));
  const tensors = Object.entries(header).map(([name, { dtype, shape, data_offsets: range }]) => [
    name,
    { dtype, shape, data: file.subarray(start + range[0], start + range[1]) },
  ]);
  return { tensors: new Map(tensors), metadata };
}
