import { arrayOver, bf16, carrierOf, type DType, f16 } from "../base/dtype.js";
import { FerryError } from "../base/errors.js";
import { show } from "../base/text.js";

const pattern = new ArrayBuffer(8);
const words = new Uint32Array(pattern);

/** Eight bytes of elements that equal `value`, converted as a TypedArray would, as two 32-bit words. */
export function fillPattern(type: DType, value: unknown): [low: number, high: number] {
  const carrier = carrierOf(type);
  const wanted = carrier === BigInt64Array || carrier === BigUint64Array ? "bigint" : "number";
  if (typeof value !== wanted) {
    throw new FerryError("TYPE_MISMATCH", `An array of ${type.name} is filled with a ${wanted}, not ${show(value)}.`);
  }
  const fractionBits = type === f16 ? 10 : type === bf16 ? 7 : undefined;
  const element = fractionBits ? narrowFloatBits(value as number, fractionBits) : value;
  arrayOver(type, pattern).fill(element as never);
  return [words[0], words[1]];
}

/** The nearest 16-bit float, with ties going to the even one. */
function narrowFloatBits(value: number, fractionBits: number): number {
  const infinity = 0x8000 - 2 ** fractionBits;
  if (Number.isNaN(value)) return infinity + 2 ** (fractionBits - 1);
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const leastExponent = 2 - 2 ** (14 - fractionBits);
  const magnitude = Math.min(Math.abs(value), 2 ** 128);
  const exponent = Math.max(leastExponent, Math.floor(Math.log2(magnitude)));
  const scaled = magnitude * 2 ** (fractionBits - exponent);
  const rounded = scaled % 1 === 0.5 ? 2 * Math.round(scaled / 2) : Math.round(scaled);
  // The leading bit of `rounded`, and any carry out of it, add to the exponent field.
  return sign + Math.min(infinity, (exponent - leastExponent) * 2 ** fractionBits + rounded);
}
