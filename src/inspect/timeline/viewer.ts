// Runs in the browser, inlined into the page, so it imports nothing but types.
import type { Bar, PageData } from "./data.js";
import type { Canvas, Pointer, Window } from "./dom.js";

declare const window: Window;

const GUTTER = 170;
const AXIS = 24;
const ROW = 28;
const INSET = 4;
const NARROWEST_VIEW_MS = 0.001;
/** More than this would hide the bars. */
const MOST_ARROWS = 300;
const COLOURS = { copy: "#2563b8", kernel: "#b8500f", fill: "#7a4fb0", host: "#2c7a57" };
const INK = "#1c2430";
const FAINT = "#667080";

const element = (id: string) => window.document.getElementById(id);
const data: PageData = JSON.parse(element("data").textContent);
const canvas = element("timeline") as Canvas;
const pen = canvas.getContext("2d");
const tip = element("tip");
const totalMs = data.bars.reduce((latest, [, , , end]) => Math.max(latest, end), NARROWEST_VIEW_MS);

let view = { from: 0, ms: totalMs };
/** The rows that are drawn, from top to bottom. */
let rows: number[] = [];
let plotWidth = 1;
let height = 0;
let draggedFrom = 0;

const xOf = (ms: number) => GUTTER + ((ms - view.from) / view.ms) * plotWidth;
const topOf = (row: number) => AXIS + rows.indexOf(row) * ROW;

function formatMs(ms: number, digits = 3): string {
  const [scale, unit] = ms >= 1000 ? [1e-3, "s"] : ms >= 1 ? [1, "ms"] : [1e3, "µs"];
  return `${Number((ms * scale).toPrecision(digits))} ${unit}`;
}

function drawAxis(): void {
  const rough = (view.ms * 110) / plotWidth;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  for (let tick = Math.ceil(view.from / step); tick * step <= view.from + view.ms; tick++) {
    pen.fillStyle = "#dfe3e9";
    pen.fillRect(xOf(tick * step), 4, 1, height);
    pen.fillStyle = FAINT;
    pen.fillText(formatMs(tick * step, 10), xOf(tick * step) + 4, AXIS / 2);
  }
}

function drawRowNames(): void {
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, GUTTER, height);
  rows.forEach((row, position) => {
    const { owner, name } = data.rows[row];
    pen.fillStyle = FAINT;
    pen.fillText(name, 76, topOf(row) + ROW / 2);
    if (owner === data.rows[rows[position - 1]]?.owner) return;
    pen.fillStyle = INK;
    pen.fillText(owner, 0, topOf(row) + ROW / 2);
    pen.fillStyle = "#b9c0cb";
    pen.fillRect(0, topOf(row), GUTTER + plotWidth, 1);
  });
}

function drawBars(bars: readonly Bar[]): void {
  const paintedTo = data.rows.map(() => 0);
  for (const [row, kind, start, end, name, arrays, , , rate] of bars) {
    const left = Math.max(xOf(start), GUTTER);
    const width = Math.max(Math.min(xOf(end), GUTTER + plotWidth) - left - 0.5, 1);
    if (width === 1 && left < paintedTo[row]) continue;
    paintedTo[row] = left + width - 0.5;
    pen.fillStyle = COLOURS[kind];
    pen.fillRect(left, topOf(row) + INSET, width, ROW - 2 * INSET);
    if (width < 24) continue;
    const speed = rate > 0 ? `${rate} GB/s` : "";
    const choices = [[data.texts[name], data.texts[arrays], speed], [data.texts[name], speed], [speed]];
    const label = choices
      .map((parts) => parts.filter(Boolean).join(" · "))
      .find((text) => pen.measureText(text).width < width - 6);
    pen.fillStyle = "#fff";
    pen.fillText(label ?? "", left + 4, topOf(row) + ROW / 2);
  }
}

function drawArrow([fromRow, , , fromEnd]: Bar, [toRow, , toStart]: Bar): void {
  const edge = Math.sign(toRow - fromRow) * (ROW / 2 - INSET);
  const [x0, y0] = [xOf(fromEnd), topOf(fromRow) + ROW / 2 + edge];
  const [x1, y1] = [xOf(toStart), topOf(toRow) + ROW / 2 - edge];
  const angle = Math.atan2(y1 - y0, x1 - x0);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
  pen.beginPath();
  pen.moveTo(x1, y1);
  for (const barb of [angle - 0.4, angle + 0.4]) pen.lineTo(x1 - 7 * Math.cos(barb), y1 - 7 * Math.sin(barb));
  pen.fill();
}

function draw(): void {
  const visible = data.bars.filter(([, , start, end]) => end >= view.from && start <= view.from + view.ms);
  const busyRows = new Set(visible.map(([row]) => row));
  rows = [...data.rows.keys()].filter((row) => busyRows.has(row) || !element("fold").checked);
  height = AXIS + rows.length * ROW;
  plotWidth = Math.max(1, canvas.clientWidth - GUTTER);
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * window.devicePixelRatio;
  canvas.height = height * window.devicePixelRatio;
  pen.scale(window.devicePixelRatio, window.devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";

  const waits = visible
    .flatMap((bar) => bar[9].map((earlier) => [data.bars[earlier], bar]))
    .filter(([[row, , , end]]) => rows.includes(row) && end >= view.from);
  drawAxis();
  drawBars(visible);
  pen.fillStyle = pen.strokeStyle = `${INK}90`;
  if (waits.length <= MOST_ARROWS) for (const [from, to] of waits) drawArrow(from, to);
  drawRowNames();
  const arrows = waits.length <= MOST_ARROWS ? "" : " (zoom in to see them)";
  element("view").textContent = `In view: ${visible.length} operations, ${waits.length} waits${arrows}.`;
  element("summary").textContent = summarize(visible);
}

function show(from: number, ms: number): void {
  view = { from: Math.max(0, Math.min(from, totalMs - ms)), ms };
  draw();
}

/** Keeps the time at `share` of the width where it is. */
function zoom(factor: number, share: number): void {
  const ms = Math.max(NARROWEST_VIEW_MS, Math.min(view.ms * factor, totalMs));
  show(view.from + (view.ms - ms) * share, ms);
}

function pan(pixels: number): void {
  show(view.from + (pixels / plotWidth) * view.ms, view.ms);
}

function describe({ offsetX, offsetY, clientX, clientY }: Pointer): void {
  const pointedRow = offsetX < GUTTER ? -1 : rows[Math.floor((offsetY - AXIS) / ROW)];
  const near = (slack: number) =>
    data.bars.find(
      ([row, , start, end]) => row === pointedRow && xOf(start) - slack <= offsetX && offsetX <= xOf(end) + slack,
    );
  const bar = near(0) ?? near(3);
  tip.hidden = bar === undefined;
  if (bar === undefined) return;
  const [, , start, end, name, arrays, site, size, rate] = bar;
  const timing = `${formatMs(end - start)}, from ${formatMs(start, 6)}`;
  const traffic = rate > 0 ? `${data.texts[size]} at ${rate} GB/s` : "";
  tip.textContent = [data.texts[name], data.texts[arrays], timing, traffic, data.texts[site]]
    .filter(Boolean)
    .join("\n");
  tip.style.left = `${Math.min(clientX + 12, window.innerWidth - tip.clientWidth - 24)}px`;
  tip.style.top = `${Math.min(clientY + 16, window.innerHeight - tip.clientHeight - 8)}px`;
}

/** For how much of the view at least one bar of these kinds was running. */
function busyMs(bars: readonly Bar[], ...kinds: Bar[1][]): number {
  let total = 0;
  let reached = view.from;
  for (const [, kind, start, end] of bars) {
    const until = Math.min(end, view.from + view.ms);
    if (!kinds.includes(kind) || until <= reached) continue;
    total += until - Math.max(start, reached);
    reached = until;
  }
  return total;
}

function summarize(bars: readonly Bar[]): string {
  if (data.bars.length === 0) return "Nothing ran.";
  const [copyMs, kernelMs] = [busyMs(bars, "copy"), busyMs(bars, "kernel")];
  const hiddenMs = copyMs + kernelMs - busyMs(bars, "copy", "kernel");
  const sentences = [`Showing ${formatMs(view.ms)} of ${formatMs(totalMs)}, from ${formatMs(view.from, 6)}.`];
  if (kernelMs > 0) sentences.push(`Kernels ran for ${formatMs(kernelMs)}.`);
  if (copyMs > 0) {
    const percent = Math.round((100 * hiddenMs) / copyMs);
    sentences.push(`Copies ran for ${formatMs(copyMs)}, ${percent}% of it hidden behind kernels.`);
  }
  if (data.omitted > 0)
    sentences.push(`${data.omitted} more operations came after the trace's limit or did not finish.`);
  return sentences.join(" ");
}

const KEYS: Record<string, (() => void) | undefined> = {
  ArrowLeft: () => pan(-plotWidth / 5),
  ArrowRight: () => pan(plotWidth / 5),
  "+": () => zoom(1 / 2, 1 / 2),
  "-": () => zoom(2, 1 / 2),
  "0": () => show(0, totalMs),
};

function onWheel(event: Pointer): void {
  // Over the row names, the wheel scrolls a tall page as usual.
  if (event.offsetX < GUTTER) return;
  event.preventDefault();
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX);
  else zoom(2 ** (event.deltaY / 300), (event.offsetX - GUTTER) / plotWidth);
}

canvas.addEventListener("wheel", onWheel, { passive: false });
canvas.addEventListener("pointermove", (event) => {
  if (event.buttons === 1) pan(draggedFrom - event.clientX);
  draggedFrom = event.clientX;
  describe(event);
});
canvas.addEventListener("pointerdown", (event) => {
  draggedFrom = event.clientX;
});
canvas.addEventListener("pointerleave", () => {
  tip.hidden = true;
});
canvas.addEventListener("dblclick", () => show(0, totalMs));
window.addEventListener("keydown", (event) => KEYS[event.key]?.());
window.addEventListener("resize", draw);
element("fold").addEventListener("change", draw);

window.document.title = element("title").textContent = data.title;
for (const [kind, colour] of Object.entries(COLOURS)) element(kind).style.borderColor = colour;
draw();
