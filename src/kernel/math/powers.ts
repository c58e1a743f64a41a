import { productError } from "./exact.js";
import { exponentOf, twoTo } from "./intrinsics.js";
import { log, logError, scaled, timesLn2High, timesLn2Low } from "./logarithms.js";

/** e^r - 1 - r by its Taylor series, for |r| up to ln √2. */
export function expRest(r: number): number {
  const z = r * r;
  const even = 1 / 40320 + z * (1 / 3628800 + z * (1 / 479001600 + z * (1 / 87178291200)));
  const odd = 1 / 5040 + z * (1 / 362880 + z * (1 / 39916800 + z * (1 / 6227020800)));
  return z * (1 / 2 + (r * (1 / 6 + z * (1 / 120 + z * odd)) + z * (1 / 24 + z * (1 / 720 + z * even))));
}

/** e^(x + low), as 2^k e^r. It errs by so little more than one rounding that a result which is a double is exact. */
export function expOfSum(x: number, low: number): number {
  if (!(Math.abs(x) < 750)) return x < 0 ? 0 : x * Infinity;
  const k = Math.floor(x * Math.LOG2E + 0.5) | 0;
  const reduced = x - timesLn2High(k);
  const correction = low - timesLn2Low(k);
  const r = reduced + correction;
  const lost = reduced - r + correction;
  const head = 1 + r;
  return scaled(head + (1 - head + r + lost * head + expRest(r)), k);
}

export function exp(x: number): number {
  return expOfSum(x, 0);
}

export function expm1(x: number): number {
  if (!(Math.abs(x) < 36)) return exp(x) - 1;
  if (x === 0) return x;
  const k = Math.floor(x * Math.LOG2E + 0.5) | 0;
  const r = x - timesLn2High(k);
  const low = timesLn2Low(k);
  return twoTo(k) - 1 + twoTo(k) * r + twoTo(k) * (expRest(r - low) - low);
}

export function pow(base: number, power: number): number {
  if (power === 0) return 1;
  const a = Math.abs(base);
  if (base < 0 && a < Infinity && Math.floor(power) !== power) return NaN;
  const isOdd = Math.abs(power - 2 * Math.floor(power / 2)) === 1 && Math.floor(power) === power;
  const sign = isOdd && (base < 0 || 1 / base < 0) ? -1 : 1;
  const natural = log(a);
  const product = power * natural;
  // Zeros, infinities and ones need no correction. NaN comes out by itself, that of 1 ** Infinity included.
  if (!(Math.abs(product) < 750) || a === 1) return sign * exp(product);
  return sign * expOfSum(product, productError(power, natural, product) + power * logError(a, natural));
}

/** One step of Newton's method corrects the estimate. */
export function cbrt(x: number): number {
  const a = Math.abs(x);
  if (!(a > 0 && a < Infinity)) return x;
  const root = exp(log(a) / 3);
  return Math.sign(x) * (root - (root - a / (root * root)) / 3);
}

/** Scales by a power of two, so that the squares neither overflow nor vanish. */
export function hypot(x: number, y: number): number {
  if (Math.abs(x) === Infinity || Math.abs(y) === Infinity) return Infinity;
  const k = Math.max(-1000, Math.min(1000, exponentOf(Math.max(Math.abs(x), Math.abs(y)))));
  const a = x * twoTo(0 - k);
  const b = y * twoTo(0 - k);
  return Math.sqrt(a * a + b * b) * twoTo(k);
}

export function cosh(x: number): number {
  const a = Math.abs(x);
  // Halving inside the exponent keeps the largest results from overflowing on the way.
  if (a > 22) return expOfSum(a - timesLn2High(1), -timesLn2Low(1));
  const grown = exp(a);
  return 0.5 * (grown + 1 / grown);
}

export function sinh(x: number): number {
  if (Math.abs(x) > 22) return Math.sign(x) * cosh(x);
  const grown = expm1(Math.abs(x));
  return Math.sign(x) * 0.5 * (grown + grown / (grown + 1));
}

export function tanh(x: number): number {
  if (Math.abs(x) > 22) return Math.sign(x);
  const grown = expm1(2 * Math.abs(x));
  return (Math.sign(x) * grown) / (grown + 2);
}
