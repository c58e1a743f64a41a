import { readFileSync } from "node:fs";
import { formatBytes } from "../../base/text.js";
import { gigabytesPerSecond, ownerOf, type Trace } from "../trace.js";
import type { Bar, PageData } from "./data.js";

const STYLE = `
body { margin: 20px 24px; font: 14px system-ui, sans-serif; color: #1c2430; background: #fff }
h1 { margin: 0; font-size: 18px }
p { margin: 8px 0 }
canvas { display: block; width: 100%; cursor: grab; touch-action: pan-y }
footer { font-size: 12px; color: #667080 }
label { white-space: nowrap }
footer b { margin-right: 12px; padding-left: 5px; border-left: 14px solid; font-weight: normal }
#tip { position: fixed; max-width: 60%; padding: 6px 9px; border-radius: 4px; background: #1c2430; color: #fff;
  font-size: 12px; white-space: pre-wrap; overflow-wrap: anywhere; width: max-content; pointer-events: none }`;

function toPageData(trace: Trace): PageData {
  const texts = new Map<string, number>();
  const text = (value: string) => texts.get(value) ?? texts.set(value, texts.size).size - 1;
  const rows = new Map(trace.rows.map((row, index) => [row, index]));
  const positions = new Map(trace.spans.map((span, index) => [span, index]));
  const time = (ms: number) => Number((ms - trace.spans[0].start).toFixed(5));
  const bars = trace.spans.map(
    (span): Bar => [
      rows.get(span.row) as number,
      span.kind,
      time(span.start),
      time(span.end),
      text(span.name),
      text(span.arrays),
      text(span.site),
      text(formatBytes(span.bytes)),
      gigabytesPerSecond(span) ?? 0,
      span.after.flatMap((earlier) => positions.get(earlier) ?? []),
    ],
  );
  return {
    title: trace.title,
    rows: trace.rows.map((row) => ({ owner: ownerOf(row), name: row.name })),
    texts: [...texts.keys()],
    bars,
    omitted: trace.omitted,
  };
}

/** One file that loads nothing. The program's texts appear only in the JSON, where no "<" can end the element. */
export function toPage(trace: Trace): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>gpuferry timeline</title>
<style>${STYLE}</style>
<h1 id="title"></h1>
<p id="summary"></p>
<canvas id="timeline" role="img" aria-labelledby="summary"></canvas>
<footer>
<p><b id="kernel">kernel</b><b id="copy">copy</b><b id="fill">fill</b><b id="host">host step</b>
Arrows are waits. <span id="view"></span>
<label><input id="fold" type="checkbox"> Hide idle rows</label></p>
<p>Zoom with the wheel or + and -, pan by dragging or with the arrow keys, and reset with a double click or 0.</p>
</footer>
<div id="tip" hidden></div>
<script id="data" type="application/json">${JSON.stringify(toPageData(trace)).replaceAll("<", "\\u003c")}</script>
<script type="module">${readFileSync(new URL("./viewer.js", import.meta.url), "utf8")}</script>
</html>
`;
}
