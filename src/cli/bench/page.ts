import { sizeChart } from "./chart.js";
import { html, type Markup } from "./markup.js";
import type { Matrix, Survey } from "./survey.js";
import { describeDevices, describeMethod, formatCell } from "./text.js";

const STYLE = html`
body { margin: 20px 24px; font: 14px system-ui, sans-serif; color: #1c2430; background: #fff }
h1 { margin: 0; font-size: 18px }
h2, caption { margin: 0 0 6px; font-size: 14px; font-weight: bold; text-align: left; white-space: nowrap }
p { margin: 4px 0; color: #566070 }
main { display: flex; flex-wrap: wrap; align-items: start; gap: 24px 40px; margin: 20px 0 28px }
table { border-spacing: 2px; font-variant-numeric: tabular-nums }
th { padding: 0 6px; font-weight: normal; color: #566070; white-space: nowrap }
th[scope=row] { padding-left: 0; text-align: left }
td { padding: 7px 8px; border-radius: 3px; text-align: center }
small { display: block; font-size: 11px }
svg { width: 100%; max-width: 900px; font-size: 12px }`;

/** Darker is better, on a logarithmic scale that spans at least a factor of four, so that noise stays pale. */
function shadeFor({ unit, values }: Matrix): (value: number) => string {
  const merit = (value: number) => (unit === "µs" ? -Math.log2(value) : Math.log2(value));
  const merits = values.flat().flatMap((value) => (value === null ? [] : merit(value)));
  const best = Math.max(...merits);
  const range = Math.max(2, best - Math.min(...merits));
  return (value) => {
    const lightness = Math.round(34 + (60 * (best - merit(value))) / range);
    return `background: hsl(207 75% ${lightness}%); color: ${lightness < 50 ? "#fff" : "#000"}`;
  };
}

function heatMap(matrix: Matrix, routes: Survey["routes"] | undefined): Markup {
  const shade = shadeFor(matrix);
  const rows = matrix.values.map((values, row) => {
    const cells = values.map((value, column) => {
      if (value === null) return html`<td>${formatCell(value)}</td>`;
      const route = routes ? html`<small>${routes[row][column]}</small>` : "";
      return html`<td style="${shade(value)}">${formatCell(value)}${route}</td>`;
    });
    return html`<tr><th scope="row">${matrix.rows[row]}</th>${cells}</tr>\n`;
  });
  const head = matrix.columns.map((column) => html`<th scope="col">${column}</th>`);
  return html`<table><caption>${matrix.title} (${matrix.unit})</caption><tr><td></td>${head}</tr>\n${rows}</table>\n`;
}

/** One file, with no script, that loads nothing. */
export function toPage(survey: Survey): string {
  const paragraphs = (lines: string[]) => lines.map((line) => html`<p>${line}</p>\n`);
  const maps = survey.matrices.map((matrix) =>
    heatMap(matrix, matrix.name.startsWith("device") ? survey.routes : undefined),
  );
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>gpuferry bench</title>
<style>${STYLE}</style>
<h1>gpuferry bench</h1>
${paragraphs(describeDevices(survey))}
<main>${maps}</main>
<h2>Bandwidth by size, on device 0 (GB/s)</h2>
${sizeChart(survey.curves)}
${paragraphs([...describeMethod(survey), "Darker cells are better."])}
</html>
`.text;
}
