import { productError, sumError } from "./exact.js";
import { exponentOf, twoTo } from "./intrinsics.js";

/** k ln 2 is the sum of these two. The first is exact, for it uses only 32 bits of ln 2. */
export function timesLn2High(k: number): number {
  return k * 0.6931471803691238;
}

export function timesLn2Low(k: number): number {
  return k * 1.9082149292705877e-10;
}

/** x 2^k, in two steps so that k may be past the largest exponent. */
export function scaled(x: number, k: number): number {
  return x * twoTo(k >> 1) * twoTo(k - (k >> 1));
}

/** 1/5 + z/7 + z²/9 + ..., the rest of the series of atanh and atan. Enough terms for |z| up to 0.09. */
export function oddSeries(z: number): number {
  const square = z * z;
  const even = 1 / 21 + square * (1 / 25 + square * (1 / 29 + square * (1 / 33)));
  const odd = 1 / 23 + square * (1 / 27 + square * (1 / 31));
  return (
    1 / 5 +
    square * (1 / 9 + square * (1 / 13 + square * (1 / 17 + square * even))) +
    z * (1 / 7 + square * (1 / 11 + square * (1 / 15 + square * (1 / 19 + square * odd))))
  );
}

/** The k that brings x / 2^k between √½ and √2, for a positive and finite x. */
export function nearestExponent(x: number): number {
  const subnormal = x < 2 ** -1000;
  const normal = subnormal ? x * 2 ** 54 : x;
  return exponentOf(normal * Math.SQRT1_2) + (subnormal ? -53 : 1);
}

/** ln (1 + f) = 2 atanh s, where s = f / (2 + f). The largest term is taken as f - s f, since f is exact. */
export function log(x: number): number {
  if (!(x > 0 && x < Infinity)) return x === 0 ? -Infinity : x < 0 ? NaN : x;
  const k = nearestExponent(x);
  const f = scaled(x, 0 - k) - 1;
  const s = f / (2 + f);
  const z = s * s;
  const rest = 2 * z * (1 / 3 + z * oddSeries(z));
  return timesLn2High(k) + (f - (s * (f - rest) - timesLn2Low(k)));
}

/** ln x - `rounded`, where `rounded` is log(x). The same series, with its first two terms at double length. */
export function logError(x: number, rounded: number): number {
  const k = nearestExponent(x);
  const f = scaled(x, 0 - k) - 1;
  const divisor = 2 + f;
  const s = f / divisor;
  const back = s * divisor;
  const sLow = (f - back - productError(s, divisor, back) - s * sumError(2, f, divisor)) / divisor;
  const z = s * s;
  const cube = z * s;
  const cubeLow = productError(z, s, cube) + productError(s, s, z) * s;
  const second = cube * (2 / 3);
  const secondLow = productError(cube, 2 / 3, second) + cube * 3.700743415417188e-17 + cubeLow * (2 / 3);
  const small = secondLow + (2 * sLow) / (1 - z) + 2 * cube * z * oddSeries(z) + timesLn2Low(k);
  return timesLn2High(k) - rounded + 2 * s + second + small;
}

export function log1p(x: number): number {
  const sum = 1 + x;
  if (sum === 1) return x;
  return sum > 0 && sum < Infinity ? log(sum) + sumError(1, x, sum) / sum : log(sum);
}

export function log2(x: number): number {
  if (!(x > 0 && x < Infinity)) return log(x);
  const k = nearestExponent(x);
  return k + log(scaled(x, 0 - k)) * Math.LOG2E;
}

/** At double length, so that powers of ten give whole numbers. */
export function log10(x: number): number {
  const natural = log(x);
  if (!Number.isFinite(natural)) return natural;
  const product = natural * Math.LOG10E;
  const low = natural * 1.098319650216765e-17 + logError(x, natural) * Math.LOG10E;
  return product + (productError(natural, Math.LOG10E, product) + low);
}

export function asinh(x: number): number {
  const a = Math.abs(x);
  return Math.sign(x) * (a > 2 ** 28 ? log(a) + Math.LN2 : log1p(a + (a * a) / (1 + Math.sqrt(1 + a * a))));
}

export function acosh(x: number): number {
  const above = x - 1;
  if (above < 0) return NaN;
  return x > 2 ** 28 ? log(x) + Math.LN2 : log1p(above + Math.sqrt(2 * above + above * above));
}

export function atanh(x: number): number {
  const a = Math.abs(x);
  return a > 1 ? NaN : Math.sign(x) * 0.5 * log1p((2 * a) / (1 - a));
}
