// Rounding errors, recovered exactly. A result and its error together hold about 106 bits.

/** `a + b - sum`, where `sum` is the rounded `a + b`. */
export function sumError(a: number, b: number, sum: number): number {
  const fromB = sum - a;
  return a - (sum - fromB) + (b - fromB);
}

/** `a * b - product`, where `product` is the rounded `a * b`. Dekker's method: JavaScript has no fused multiply-add. */
export function productError(a: number, b: number, product: number): number {
  const splitter = 2 ** 27 + 1;
  const aHigh = a * splitter - (a * splitter - a);
  const bHigh = b * splitter - (b * splitter - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
}
