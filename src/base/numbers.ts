export function roundUp(value: number, step: number): number {
  return Math.ceil(value / step) * step;
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}

export function floorToPowerOfTwo(value: number): number {
  return value >= 1 && value < 2 ** 31 ? 1 << (31 - Math.clz32(value)) : 2 ** Math.floor(Math.log2(value));
}

export function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

export function product(lengths: readonly number[]): number {
  return lengths.reduce((total, length) => total * length, 1);
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
