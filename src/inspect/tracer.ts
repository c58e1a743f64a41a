import { basename } from "node:path";
import { hasCode } from "../base/errors.js";
import type { Command, Context, Footprint, Region } from "../driver/command.js";
import type { Driver, Event, Inspector, Note, Stream } from "../driver/driver.js";
import { Stopwatch } from "./stopwatch.js";
import { type Row, type Span, type SpanKind, type Trace, toTrace } from "./trace.js";
import { prepareTraceFiles } from "./trace-files.js";
import { DriverWrapper } from "./wrapper.js";

/** Later operations are only counted, which bounds memory and the size of the files. */
const MOST_SPANS = 100_000;
const MOST_ARROWS_PER_SPAN = 8;
const MOST_ARRAYS_NAMED = 3;

const SPAN_KINDS: Record<Command["kind"], SpanKind> = {
  copy: "copy",
  copyMany: "copy",
  fill: "fill",
  launch: "kernel",
  replay: "kernel",
  native: "kernel",
};

/** Times every command, and writes a timeline to `path` on `close`, or else when the process exits. */
export function withTracer(driver: Driver, path: string): Driver {
  return new Tracer(driver, prepareTraceFiles(path));
}

/** A stream's row, and where the arrows to its next span, and from its next record, start. */
interface Frontier {
  readonly row: Row;
  last: Span | undefined;
  awaited: Span[];
}

class Tracer extends DriverWrapper implements Inspector {
  readonly inspector: Inspector = this;
  private readonly spans: Span[] = [];
  private operations = 0;
  private readonly stopwatches = new Map<Context, Stopwatch>();
  private readonly frontiers = new WeakMap<Stream, Frontier>();
  private readonly recorded = new WeakMap<Event, readonly Span[]>();
  private readonly gpuNames = new Set<string>();
  private readonly hostRows: { readonly row: Row; busy: boolean }[] = [];

  constructor(
    inner: Driver,
    private readonly write: (trace: Trace) => void,
  ) {
    super(inner);
    process.once("exit", this.finish);
  }

  hostAccess(footprint: Footprint, note: Note | undefined): () => void {
    const stopInner = this.inner.inspector?.hostAccess(footprint, note);
    if (++this.operations > MOST_SPANS) return () => stopInner?.();
    const slot = this.freeHostRow();
    const span = makeSpan(slot.row, "host", note?.name ?? "host", footprint, note, []);
    this.spans.push(span);
    slot.busy = true;
    span.start = performance.now();
    return () => {
      span.end = performance.now();
      slot.busy = false;
      stopInner?.();
    };
  }

  override createStream(context: Context, device: number, name: string): Stream {
    if (!this.stopwatches.has(context)) this.stopwatches.set(context, new Stopwatch(this.inner, context));
    const stream = this.inner.createStream(context, device, name);
    this.frontiers.set(stream, { row: { device, name }, last: undefined, awaited: [] });
    this.gpuNames.add(context.gpu.name);
    return stream;
  }

  override enqueue(stream: Stream, command: Command, note?: Note): void {
    const enqueue = () => this.inner.enqueue(stream, command, note);
    const stopwatch = this.stopwatches.get(stream.context);
    if (++this.operations > MOST_SPANS || stopwatch === undefined) {
      enqueue();
      return;
    }
    const frontier = this.frontierOf(stream);
    const name = note?.name ?? (command.kind === "launch" ? command.image.entry : command.kind);
    const span = makeSpan(frontier.row, SPAN_KINDS[command.kind], name, command, note, frontier.awaited);
    stopwatch.time(stream, span, command.kind !== "copy" && command.kind !== "native", enqueue);
    this.spans.push(span);
    frontier.last = span;
    frontier.awaited = [];
  }

  override record(stream: Stream, event: Event, note?: Note): void {
    this.inner.record(stream, event, note);
    const { last, awaited } = this.frontierOf(stream);
    this.recorded.set(event, last === undefined ? awaited : [last, ...awaited]);
  }

  override wait(stream: Stream, event: Event, note?: Note): void {
    this.inner.wait(stream, event, note);
    const frontier = this.frontierOf(stream);
    const others = (this.recorded.get(event) ?? []).filter((span) => span.row !== frontier.row);
    frontier.awaited = [...new Set([...others, ...frontier.awaited])].slice(0, MOST_ARROWS_PER_SPAN);
  }

  override advance(): void {
    this.inner.advance();
    this.collect();
  }

  override closeContext(context: Context): void {
    this.collect();
    this.stopwatches.get(context)?.close();
    this.stopwatches.delete(context);
    this.inner.closeContext(context);
  }

  override close(): void {
    process.off("exit", this.finish);
    try {
      this.finish();
    } finally {
      this.inner.close();
    }
  }

  private readonly finish = (): void => {
    this.collect();
    const hardware =
      this.backend === "cpu" ? this.version : `${[...this.gpuNames].join(", ") || "no GPU"} (${this.version})`;
    const title = `${basename(process.argv[1] ?? "node")} on ${hardware}`;
    this.write(toTrace(title, this.spans, this.operations));
  };

  private collect(): void {
    try {
      for (const stopwatch of this.stopwatches.values()) stopwatch.collect();
    } catch (error) {
      // The program hears of it from its own next call, and what ran until then is worth a picture.
      if (!hasCode(error, "DEVICE_LOST")) throw error;
    }
  }

  private frontierOf(stream: Stream): Frontier {
    return this.frontiers.get(stream) as Frontier;
  }

  private freeHostRow(): { readonly row: Row; busy: boolean } {
    const free = this.hostRows.find((slot) => !slot.busy);
    if (free !== undefined) return free;
    const added = { row: { name: `step ${this.hostRows.length + 1}` }, busy: false };
    this.hostRows.push(added);
    return added;
  }
}

function makeSpan(
  row: Row,
  kind: SpanKind,
  name: string,
  { reads, writes }: Footprint,
  note: Note | undefined,
  after: readonly Span[],
): Span {
  const arrays = [nameArrays(reads), nameArrays(writes)].filter(Boolean).join(" → ");
  const bytes = Math.max(totalBytes(reads), totalBytes(writes));
  return { row, kind, name, arrays, site: note?.site ?? "", bytes, after, start: Number.NaN, end: Number.NaN };
}

function totalBytes(regions: readonly Region[]): number {
  return regions.reduce((sum, region) => sum + region.bytes, 0);
}

function nameArrays(regions: readonly Region[]): string {
  const labels = [...new Set(regions.flatMap((region) => region.owner?.label ?? []))];
  return labels.slice(0, MOST_ARRAYS_NAMED).join(", ") + (labels.length > MOST_ARRAYS_NAMED ? ", …" : "");
}
