import type { Workload } from "../workload.js";
import { compute } from "./compute.js";
import { costs } from "./costs.js";
import { cpuDevices } from "./cpu.js";
import { files } from "./files.js";
import { halos } from "./halos.js";
import { launches } from "./launches.js";
import { ranks } from "./ranks.js";
import { requests } from "./requests.js";
import { sizes } from "./sizes.js";
import { transfers } from "./transfers.js";

export const groups: Record<string, Workload[]> = {
  transfers: [...transfers, requests],
  kernels: [...launches, ...compute],
  halos,
  ranks,
  files,
  costs: [...costs, cpuDevices],
  sizes,
};

/** The workloads that any of the words names by number, name or group. With no words, all but the sweeps. */
export function select(words: readonly string[]): Workload[] {
  const wanted = new Set(words.map((word) => word.trim().toLowerCase()));
  const isWanted = (group: string, { row, name, sweep }: Workload) =>
    words.length === 0 ? !sweep : wanted.has(group) || wanted.has(name) || (row !== undefined && wanted.has(`${row}`));
  return Object.entries(groups)
    .flatMap(([group, members]) => members.filter((workload) => isWanted(group, workload)))
    .sort((a, b) => (a.row ?? Number.MAX_VALUE) - (b.row ?? Number.MAX_VALUE));
}
