import { formatBytes } from "../../base/text.js";
import { formatNumber } from "../measure/units.js";
import { formatTable } from "../output.js";
import { LATENCY_BYTES, type Matrix, type Survey } from "./survey.js";

export function describeDevices({ devices }: Survey): string[] {
  return devices.map(({ index, name, uuid }) => `device ${index}: ${name} (${uuid})`);
}

export function describeMethod({ bytes }: Survey): string[] {
  return [
    `Each figure is a median, from the call until the bytes have arrived, and the bytes were verified.`,
    `Bandwidth is for ${formatBytes(bytes)} and latency for ${formatBytes(LATENCY_BYTES)}. Both ways gives the sum of the two directions.`,
  ];
}

export function formatCell(value: number | null): string {
  return value === null ? "-" : formatNumber(value);
}

function formatMatrix({ title, unit, rows, columns, values }: Matrix): string {
  const cells = rows.map((label, row) => [label, ...values[row].map(formatCell)]);
  return `${title} (${unit})\n${formatTable(["", ...columns], cells)}`;
}

export function formatSurvey(survey: Survey): string {
  const head = ["", ...survey.devices.map(({ index }) => `device ${index}`)];
  const routes = survey.routes.map((kinds, from) => [`from device ${from}`, ...kinds]);
  return [
    describeDevices(survey).join("\n"),
    ...survey.matrices.map(formatMatrix),
    `Routes\n${formatTable(head, routes)}`,
    describeMethod(survey).join("\n"),
  ].join("\n\n");
}
