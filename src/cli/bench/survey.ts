import { KiB } from "../../base/text.js";
import type { Device, Runtime } from "../../index.js";
import { bothWays, type Leg, timeCopies } from "../measure/copies.js";
import { BRISK, type Pace, STEADY } from "../measure/timing.js";
import { gigabytesPerSecond } from "../measure/units.js";
import { runSteps, type Step } from "../output.js";

export const LATENCY_BYTES = 4 * KiB;

/** A table of figures. A cell is null where it does not apply. */
export interface Matrix {
  readonly name: string;
  readonly title: string;
  readonly unit: "GB/s" | "µs";
  readonly rows: readonly string[];
  readonly columns: readonly string[];
  readonly values: (number | null)[][];
}

export interface Curve {
  readonly title: string;
  readonly points: { readonly bytes: number; readonly gigabytesPerSecond: number }[];
}

export interface Survey {
  readonly backend: Runtime["backend"];
  readonly bytes: number;
  readonly devices: readonly Pick<Device, "index" | "name" | "uuid">[];
  /** The kind of route from each device to each. */
  readonly routes: readonly (readonly string[])[];
  readonly matrices: readonly Matrix[];
  readonly curves: readonly Curve[];
}

/** What to copy in each cell of a matrix. A row gives no legs for a device that it does not apply to. */
interface Plan extends Pick<Matrix, "name" | "title" | "unit"> {
  readonly pace: Pace;
  readonly rows: Record<string, (column: Device) => Leg[]>;
}

const HOST_ROWS: Plan["rows"] = {
  "pinned → device": (device) => [["pinned", device]],
  "device → pinned": (device) => [[device, "pinned"]],
  "pinned, both ways": (device) => bothWays("pinned", device),
  "JavaScript → device": (device) => [["javascript", device]],
  "device → JavaScript": (device) => [[device, "javascript"]],
};

const nameOf = (device: Device) => `device ${device.index}`;

function plansFor(devices: readonly Device[]): Plan[] {
  const pairs = (legs: (from: Device, to: Device) => Leg[]) =>
    Object.fromEntries(devices.map((from) => [`from ${nameOf(from)}`, (to: Device) => legs(from, to)]));
  const oneWay = pairs((from, to) => [[from, to]]);
  const twoWays = pairs((from, to) => (from === to ? [] : bothWays(from, to)));
  const plans: Plan[] = [
    { name: "hostBandwidth", title: "Host and device", unit: "GB/s", pace: STEADY, rows: HOST_ROWS },
    { name: "hostLatency", title: "Host and device, latency", unit: "µs", pace: STEADY, rows: HOST_ROWS },
    { name: "deviceBandwidth", title: "Between devices, one way", unit: "GB/s", pace: BRISK, rows: oneWay },
    { name: "deviceBandwidthBothWays", title: "Between devices, both ways", unit: "GB/s", pace: BRISK, rows: twoWays },
    { name: "deviceLatency", title: "Between devices, latency", unit: "µs", pace: BRISK, rows: oneWay },
  ];
  return plans.filter(({ rows }) => rows !== twoWays || devices.length > 1);
}

/** An empty matrix, which the added steps fill. */
function queueMatrix(gpu: Runtime, { name, title, unit, pace, rows }: Plan, bytes: number, steps: Step[]): Matrix {
  const values = Object.entries(rows).map(([label, legsFor]) => {
    const cells: (number | null)[] = gpu.devices.map(() => null);
    for (const [column, legs] of gpu.devices.map(legsFor).entries()) {
      const run = async () => {
        const seconds = await timeCopies(gpu, legs, unit === "µs" ? LATENCY_BYTES : bytes, { pace });
        cells[column] = unit === "µs" ? seconds * 1e6 : gigabytesPerSecond(legs.length * bytes, seconds);
      };
      if (legs.length > 0) steps.push({ name: `${title}: ${label}`, run });
    }
    return cells;
  });
  return { name, title, unit, rows: Object.keys(rows), columns: gpu.devices.map(nameOf), values };
}

/** Empty curves for the first device, which the added steps fill. */
function queueCurves(gpu: Runtime, largest: number, steps: Step[]): Curve[] {
  const [first, second] = gpu.devices;
  const copies = Object.entries(HOST_ROWS).map(([title, legsFor]): [string, Leg[]] => [title, legsFor(first)]);
  if (second) copies.push([`${nameOf(first)} → ${nameOf(second)}`, [[first, second]]]);
  const sizes = [largest];
  while (sizes[0] >= 4 * KiB) sizes.unshift(Math.floor(sizes[0] / 4));
  return copies.map(([title, legs]) => {
    const points: Curve["points"] = [];
    for (const bytes of sizes) {
      const run = async () => {
        const seconds = await timeCopies(gpu, legs, bytes, { pace: BRISK });
        points.push({ bytes, gigabytesPerSecond: gigabytesPerSecond(legs.length * bytes, seconds) });
      };
      steps.push({ name: `Size curves: ${title}`, run });
    }
    return { title, points };
  });
}

export async function survey(gpu: Runtime, bytes: number, withCurves: boolean): Promise<Survey> {
  const steps: Step[] = [];
  const matrices = plansFor(gpu.devices).map((plan) => queueMatrix(gpu, plan, bytes, steps));
  const curves = withCurves ? queueCurves(gpu, bytes, steps) : [];
  await runSteps(steps);
  const kindsFrom = (from: Device) => Promise.all(gpu.devices.map(async (to) => (await gpu.route(from, to)).kind));
  const routes = await Promise.all(gpu.devices.map(kindsFrom));
  const devices = gpu.devices.map(({ index, name, uuid }) => ({ index, name, uuid }));
  return { backend: gpu.backend, bytes, devices, routes, matrices, curves };
}
