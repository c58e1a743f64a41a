import { gigabytesPerSecond, ownerOf, type Row, type Span, type Trace } from "./trace.js";

/** The Trace Event Format of Chrome and Perfetto: a process per device, a thread per stream, a flow per wait. */
export function toChromeTrace(trace: Trace): string {
  const origin = trace.spans[0]?.start ?? 0;
  const nanoseconds = (ms: number) => Math.round((ms - origin) * 1e6);
  const tracks = new Map<Row, { pid: number; tid: number }>();
  const events: object[] = [];

  for (const row of trace.rows) {
    // Perfetto takes the id 0 for the kernel's idle task.
    const track = { pid: (row.device ?? -1) + 2, tid: tracks.size + 1000 };
    tracks.set(row, track);
    events.push({ ph: "M", name: "process_name", ...track, args: { name: ownerOf(row) } });
    events.push({ ph: "M", name: "thread_name", ...track, args: { name: row.name } });
  }

  const startOf = (span: Span) => ({ ...tracks.get(span.row), ts: nanoseconds(span.start) / 1000 });
  const shown = new Set(trace.spans);
  let flows = 0;
  for (const span of trace.spans) {
    const { name, kind, arrays, site, bytes } = span;
    const dur = (nanoseconds(span.end) - nanoseconds(span.start)) / 1000;
    const args = { arrays, site, bytes, "GB/s": gigabytesPerSecond(span) };
    events.push({ ph: "X", name, cat: kind, ...startOf(span), dur, args });
    for (const earlier of span.after.filter((one) => shown.has(one))) {
      const flow = { name: "wait", cat: "wait", id: ++flows };
      events.push({ ph: "s", ...flow, ...startOf(earlier) }, { ph: "f", bp: "e", ...flow, ...startOf(span) });
    }
  }
  const otherData = { title: trace.title, omitted: trace.omitted };
  return JSON.stringify({ displayTimeUnit: "ms", otherData, traceEvents: events });
}
