/** Three significant digits, and no exponent in the range of these measurements. */
export function formatNumber(value: number): string {
  return Math.abs(value) >= 100 ? value.toFixed(0) : value.toPrecision(3);
}

export function formatSeconds(seconds: number): string {
  if (seconds < 1e-3) return `${formatNumber(seconds * 1e6)} µs`;
  return seconds < 1 ? `${formatNumber(seconds * 1e3)} ms` : `${formatNumber(seconds)} s`;
}

/** In units of 10^9 bytes, as links are rated. */
export function gigabytesPerSecond(bytes: number, seconds: number): number {
  return bytes / seconds / 1e9;
}
