import { gigabytesPerSecond, ownerOf, type Row, type Span, type Trace } from "./trace.js";

/** In whole nanoseconds from the first span. */
interface Slice {
  readonly start: number;
  readonly end: number;
}

/**
 * Perfetto nests an empty slice in the next one, where it takes that one's flows, and its older versions cut times short
 * and then drop slices that overlap. So each lasts a nanosecond at least, and starts one after the last of its row.
 */
function slicesOf(spans: readonly Span[]): Map<Span, Slice> {
  const nanoseconds = (ms: number) => Math.round((ms - spans[0].start) * 1e6);
  const freeFrom = new Map<Row, number>();
  return new Map(
    spans.map((span) => {
      const start = Math.max(nanoseconds(span.start), freeFrom.get(span.row) ?? 0);
      const end = Math.max(nanoseconds(span.end), start + 1);
      freeFrom.set(span.row, end + 1);
      return [span, { start, end }];
    }),
  );
}

/** The Trace Event Format of Chrome and Perfetto: a process per device, a thread per stream, a flow per wait. */
export function toChromeTrace(trace: Trace): string {
  const tracks = new Map<Row, { pid: number; tid: number }>();
  const events: object[] = [];

  for (const row of trace.rows) {
    // Perfetto takes the id 0 for the kernel's idle task.
    const track = { pid: (row.device ?? -1) + 2, tid: tracks.size + 1000 };
    tracks.set(row, track);
    events.push({ ph: "M", name: "process_name", ...track, args: { name: ownerOf(row) } });
    events.push({ ph: "M", name: "thread_name", ...track, args: { name: row.name } });
  }

  const slices = slicesOf(trace.spans);
  const at = ({ row }: Span, { start }: Slice) => ({ ...tracks.get(row), ts: start / 1000 });
  let flows = 0;
  for (const [span, slice] of slices) {
    const { name, kind, arrays, site, bytes } = span;
    const args = { arrays, site, bytes, "GB/s": gigabytesPerSecond(span) };
    events.push({ ph: "X", name, cat: kind, ...at(span, slice), dur: (slice.end - slice.start) / 1000, args });
    for (const earlier of span.after) {
      const source = slices.get(earlier);
      // Two contexts' clocks can be microseconds apart, and a flow that ends before it starts is an import error.
      if (source === undefined || source.start > slice.start) continue;
      const flow = { name: "wait", cat: "wait", id: ++flows };
      events.push({ ph: "s", ...flow, ...at(earlier, source) }, { ph: "f", bp: "e", ...flow, ...at(span, slice) });
    }
  }
  const otherData = { title: trace.title, omitted: trace.omitted };
  return JSON.stringify({ otherData, traceEvents: events });
}
