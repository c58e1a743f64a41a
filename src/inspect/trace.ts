export type SpanKind = "copy" | "kernel" | "fill" | "host";

/** A stream, or one of the host's concurrent steps. */
export interface Row {
  /** Absent for the host. */
  readonly device?: number;
  readonly name: string;
}

/** One operation. Times are milliseconds on the host's clock. */
export interface Span {
  readonly row: Row;
  readonly kind: SpanKind;
  readonly name: string;
  readonly arrays: string;
  readonly site: string;
  readonly bytes: number;
  /** The spans on other rows that it waited for. */
  readonly after: readonly Span[];
  start: number;
  end: number;
}

/** Finished spans in order of their start, and their rows from top to bottom. */
export interface Trace {
  readonly title: string;
  readonly rows: readonly Row[];
  readonly spans: readonly Span[];
  /** Operations that came after the limit, or never finished. */
  readonly omitted: number;
}

export function toTrace(title: string, spans: readonly Span[], operations: number): Trace {
  const finished = spans.filter((span) => span.end >= span.start).sort((a, b) => a.start - b.start);
  const rows = [...new Set(finished.map((span) => span.row))];
  rows.sort((a, b) => (a.device ?? -1) - (b.device ?? -1) || a.name.localeCompare(b.name, "en", { numeric: true }));
  return { title, rows, spans: finished, omitted: operations - finished.length };
}

export function ownerOf(row: Row): string {
  return row.device === undefined ? "host" : `device ${row.device}`;
}

export function gigabytesPerSecond({ kind, bytes, start, end }: Span): number | undefined {
  return kind === "kernel" || end === start ? undefined : Number((bytes / (end - start) / 1e6).toPrecision(3));
}
