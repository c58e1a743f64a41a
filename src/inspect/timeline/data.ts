import type { SpanKind } from "../trace.js";

/** A span as the page holds it. Times count from the first span, and texts are positions in `PageData.texts`. */
export type Bar = readonly [
  row: number,
  kind: SpanKind,
  startMs: number,
  endMs: number,
  name: number,
  arrays: number,
  site: number,
  size: number,
  gigabytesPerSecond: number,
  after: readonly number[],
];

export interface PageData {
  readonly title: string;
  readonly rows: readonly { readonly owner: string; readonly name: string }[];
  readonly texts: readonly string[];
  /** In order of their start. */
  readonly bars: readonly Bar[];
  readonly omitted: number;
}
