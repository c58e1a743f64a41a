import { formatBytes } from "../../base/text.js";
import { formatNumber } from "../measure/units.js";
import { html, type Markup } from "./markup.js";
import type { Curve } from "./survey.js";

const PLOT = { left: 56, right: 700, top: 24, bottom: 330 };
/** Okabe and Ito's colours, which stay apart for colour-blind readers. */
const COLOURS = ["#0072b2", "#56b4e9", "#000000", "#d55e00", "#e69f00", "#009e73"];

function scale(from: number, to: number, start: number, end: number): (value: number) => number {
  return (value) => Math.round(start + ((Math.log(value / from) / Math.log(to / from)) * (end - start) || 0));
}

/** Bandwidth against size. Both axes are logarithmic, since copies within a GPU are a hundred times as fast as the link. */
export function sizeChart(curves: readonly Curve[]): Markup {
  const sizes = curves[0].points.map(({ bytes }) => bytes);
  const powers = curves.flatMap(({ points }) => points.map((point) => Math.log10(point.gigabytesPerSecond)));
  const [lowest, highest] = [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))];
  const levels = Array.from({ length: highest - lowest + 1 }, (_, i) => Number(`1e${lowest + i}`));
  const x = scale(sizes[0], sizes[sizes.length - 1], PLOT.left, PLOT.right);
  const y = scale(10 ** lowest, 10 ** highest, PLOT.bottom, PLOT.top);

  const grid = levels.map(
    (level) => html`<path d="M${PLOT.left} ${y(level)}H${PLOT.right}" stroke="#dde1e6"/>
      <text x="${PLOT.left - 10}" y="${y(level) + 4}" text-anchor="end">${level}</text>`,
  );
  const ticks = sizes.map(
    (bytes) => html`<text x="${x(bytes)}" y="${PLOT.bottom + 20}" text-anchor="middle">${formatBytes(bytes)}</text>`,
  );
  const lines = curves.map(({ title, points }, i) => {
    const path = points.map((point) => `${x(point.bytes)},${y(point.gigabytesPerSecond)} `);
    const dots = points.map(
      ({ bytes, gigabytesPerSecond }) => html`<circle cx="${x(bytes)}" cy="${y(gigabytesPerSecond)}" r="3.5">
        <title>${title}, ${formatBytes(bytes)}: ${formatNumber(gigabytesPerSecond)} GB/s</title></circle>`,
    );
    const [keyX, keyY] = [PLOT.right + 36, PLOT.top + 22 * i];
    return html`<g fill="${COLOURS[i]}">
      <polyline points="${path}" fill="none" stroke="${COLOURS[i]}" stroke-width="2"/>${dots}
      <rect x="${keyX}" y="${keyY}" width="14" height="4"/></g>
      <text x="${keyX + 20}" y="${keyY + 6}">${title}</text>`;
  });
  return html`<svg viewBox="0 0 900 360" role="img" aria-label="Bandwidth against size">${grid}${ticks}${lines}</svg>`;
}
