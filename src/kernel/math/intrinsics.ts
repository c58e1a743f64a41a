// What the math routines and gpuferry's own kernels need beyond the kernel language.
// The PTX back end has its own form of each.

const double = new Float64Array(1);
const words = new Uint32Array(double.buffer);
const POWERS_OF_TWO = new Float64Array(BigUint64Array.from({ length: 2047 }, (_, k) => BigInt(k) << 52n).buffer);

/** The first 1,296 binary places of 2/π, in digits of 24 bits. */
export const TWO_OVER_PI: readonly number[] = (
  "a2f983 6e4e44 1529fc 2757d1 f534dd c0db62 95993c 439041 fe5163 abdebb c561b7 246e3a 424dd2 e00649 2eea09 d1921c " +
  "fe1deb 1cb129 a73ee8 8235f5 2ebb44 84e99c 7026b4 5f7e41 3991d6 398353 39f49c 845f8b bdf928 3b1ff8 97ffde 05980f " +
  "ef2f11 8b5a0a 6d1f6d 367ecf 27cb09 b74f46 3f669e 5fea2d 7527ba c7ebe5 f17b3d 0739f7 8a5292 ea6bfb 5fb11f 8d5d08 " +
  "560330 46fc7b 6babf0 cfbc20 9af436 1da9e3"
)
  .split(" ")
  .map((digit) => Number.parseInt(digit, 16));

/** floor(log2 |x|), except that zero and subnormal numbers give -1023, and NaN and the infinities 1024. */
export function exponentOf(x: number): number {
  double[0] = x;
  return ((words[1] >>> 20) & 0x7ff) - 1023;
}

/** 2^k, for an integer from -1022 to 1023. */
export function twoTo(k: number): number {
  return POWERS_OF_TWO[k + 1023];
}

/** The number that the bits of an f16 stand for. */
export function f16Value(bits: number): number {
  return halfValue(bits, 10, 15);
}

export function bf16Value(bits: number): number {
  return halfValue(bits, 7, 127);
}

function halfValue(bits: number, places: number, bias: number): number {
  const sign = 1 - ((bits >> 14) & 2);
  const exponent = (bits & 0x7fff) >> places;
  const fraction = bits & ((1 << places) - 1);
  if (exponent > 2 * bias) return fraction === 0 ? sign * Infinity : NaN;
  return sign * twoTo(exponent - bias - places) * (exponent === 0 ? 2 * fraction : fraction + (1 << places));
}

export function twoOverPiDigit(position: number): number {
  return TWO_OVER_PI[position];
}
