import { productError, sumError } from "./exact.js";
import { exponentOf, twoOverPiDigit, twoTo } from "./intrinsics.js";
import { oddSeries } from "./logarithms.js";

/** n π/2 less its rounded value. */
export function quarterTurnsLow(n: number): number {
  return n * 6.123233995736766e-17;
}

/** sin(r + low + quarters π/2) by Taylor series, for |r| up to a little more than π/4. */
export function sineNear(r: number, low: number, quarters: number): number {
  const z = r * r;
  const sign = (quarters & 2) === 0 ? 1 : -1;
  if ((quarters & 1) === 0) {
    const far = 1 / 39916800 - z * (1 / 6227020800 - z * (1 / 1307674368000 - z * (1 / 355687428096000)));
    const rest = 1 / 6 - z * (1 / 120 - z * (1 / 5040 - z * (1 / 362880 - z * far)));
    return sign * (r + (low * (1 - z / 2) - r * z * rest));
  }
  const far = 1 / 479001600 - z * (1 / 87178291200 - z * (1 / 20922789888000));
  const rest = 1 / 24 - z * (1 / 720 - z * (1 / 40320 - z * (1 / 3628800 - z * far)));
  const head = 1 - z / 2;
  return sign * (head + (1 - head - z / 2 + (z * z * rest - r * low)));
}

/**
 * Payne and Hanek's reduction: long multiplication of x by 2/π in base 2^24, with only the seven columns after the
 * point and the one before it. Digits are signed, so a fraction that is nearly whole loses nothing to cancellation.
 */
export function sineFar(x: number, quarters: number): number {
  const base = 2 ** 24;
  const place = Math.floor(exponentOf(x) / 24);
  const top = x * twoTo(-24 * place);
  const x0 = Math.floor(top);
  const x1 = Math.floor((top - x0) * base);
  const x2 = Math.floor(((top - x0) * base - x1) * base);
  const x3 = (((top - x0) * base - x1) * base - x2) * base;
  let carry = 0;
  let high = 0;
  let low = 0;
  for (let column = 7; column >= 0; column--) {
    const at = place + column - 1;
    carry += at >= 0 ? x0 * twoOverPiDigit(at) : 0;
    carry += at >= 1 ? x1 * twoOverPiDigit(at - 1) : 0;
    carry += at >= 2 ? x2 * twoOverPiDigit(at - 2) : 0;
    carry += at >= 3 ? x3 * twoOverPiDigit(at - 3) : 0;
    if (column === 0) break;
    const next = Math.round(carry / base);
    const digit = carry - next * base;
    const sum = digit + high;
    low = (low + sumError(digit, high, sum)) / base;
    high = sum / base;
    carry = next;
  }
  const r = high * (Math.PI / 2);
  const rLow = productError(high, Math.PI / 2, r) + quarterTurnsLow(high) + low * (Math.PI / 2);
  return sineNear(r, rLow, (carry & 3) + quarters);
}

/** sin(x + quarters π/2), for x >= 0. π/2 comes in pieces of 33 bits, whose products with n are exact. */
export function sineOf(x: number, quarters: number): number {
  if (!(x < 2 ** 20)) return x < Infinity ? sineFar(x, quarters) : NaN;
  const n = Math.floor(x * (2 / Math.PI) + 0.5) | 0;
  const first = x - n * 1.5707963267341256;
  const second = n * -6.077100506303966e-11;
  const third = n * -2.0222662487111665e-21;
  const partial = first + second;
  const r = partial + third;
  const low = sumError(first, second, partial) + sumError(partial, third, r) - n * 8.4784276603689e-32;
  return sineNear(r, low, n + quarters);
}

export function sin(x: number): number {
  return Math.sign(x) * sineOf(Math.abs(x), 0);
}

export function cos(x: number): number {
  return sineOf(Math.abs(x), 1);
}

export function tan(x: number): number {
  return sin(x) / cos(x);
}

/** atan a = atan c + atan t, with c the nearest of 0, ½, 1, 2 and ∞, which leaves |t| below 0.3. */
export function atan(x: number): number {
  const a = Math.abs(x);
  const c = a < 0.3 ? 0 : a < 0.72 ? 0.5 : a < 1.4 ? 1 : 2;
  const t = a < 3.4 ? (a - c) / (1 + a * c) : -1 / a;
  let high = Math.PI / 2;
  let low = quarterTurnsLow(1);
  if (a < 0.3) {
    high = 0;
    low = 0;
  } else if (a < 0.72) {
    high = 0.4636476090008061;
    low = 2.2698777452961687e-17;
  } else if (a < 1.4) {
    high /= 2;
    low /= 2;
  } else if (a < 3.4) {
    high = 1.1071487177940904;
    low = 9.40447137356638e-17;
  }
  const z = t * t;
  return Math.sign(x) * (high + (t + (low - t * z * (1 / 3 - z * oddSeries(-z)))));
}

export function atan2(y: number, x: number): number {
  const rise = Math.abs(y);
  const run = Math.abs(x);
  // 0 / 0 and ∞ / ∞ still have an angle.
  const angle = atan(rise === run ? Math.sign(rise) : rise / run);
  const leftward = (x < 0 || 1 / x < 0) && angle < Math.PI / 2;
  const turned = leftward ? Math.PI - (angle - quarterTurnsLow(2)) : angle;
  return y < 0 || 1 / y < 0 ? -turned : turned;
}

export function asin(x: number): number {
  return atan2(x, Math.sqrt((1 - x) * (1 + x)));
}

export function acos(x: number): number {
  return atan2(Math.sqrt((1 - x) * (1 + x)), x);
}
