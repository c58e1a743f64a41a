import { inspect } from "node:util";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

export function formatBytes(bytes: number): string {
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / KiB ** power).toFixed(2))} ${UNITS[power]}`;
}

/** A value that a user passed, short enough for an error message. */
export function show(value: unknown): string {
  return inspect(value, { depth: 0, maxArrayLength: 6, maxStringLength: 80, breakLength: Infinity, compact: true });
}
