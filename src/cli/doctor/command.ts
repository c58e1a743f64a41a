import { FerryError } from "../../base/errors.js";
import type { Gpu } from "../../driver/command.js";
import { openCuda } from "../../driver/cuda/driver.js";
import { type OpenOptions, open, type Runtime } from "../../index.js";
import { type DeviceFlags, openOptions } from "../options.js";
import { formatTable, printJson } from "../output.js";
import { examineDevices, type ProvedRoute } from "./devices.js";
import { examine, type Finding } from "./finding.js";
import { examineHost } from "./host.js";

interface Diagnosis {
  readonly healthy: boolean;
  readonly backend: Runtime["backend"] | undefined;
  readonly findings: readonly Finding[];
  readonly routes: readonly ProvedRoute[];
}

const NO_GPU_REMEDY =
  "Programs run on CPU devices meanwhile. For GPUs, install NVIDIA driver 525 or later; in Docker, also pass --gpus all.";

/** Asks for CUDA outright, which is how to learn why there is none. */
async function examineDriver(): Promise<{ finding: Finding; gpus: readonly Gpu[] }> {
  try {
    const driver = await openCuda();
    driver.close();
    return { finding: { name: "driver", status: "ok", detail: `supports ${driver.version}` }, gpus: driver.gpus };
  } catch (error) {
    if (!(error instanceof FerryError)) throw error;
    const problem: Finding = { name: "driver", status: "problem", detail: error.message };
    const finding: Finding =
      error.code === "NO_GPU" ? { ...problem, status: "warning", remedy: NO_GPU_REMEDY } : problem;
    return { finding, gpus: [] };
  }
}

async function diagnose(options: OpenOptions): Promise<Diagnosis> {
  const node: Finding = {
    name: "Node",
    status: "ok",
    detail: `${process.version} on ${process.platform} ${process.arch}`,
  };
  const driver = await examineDriver();
  const findings = [node, driver.finding];
  let backend: Diagnosis["backend"];
  let routes: Diagnosis["routes"] = [];
  const runtime = await examine("runtime", "problem", async () => {
    const gpu = await open(options);
    const devices = await examineDevices(gpu);
    findings.push(...devices.findings);
    [backend, routes] = [gpu.backend, devices.routes];
    await gpu.close();
    return "opened and closed";
  });
  const isNews =
    runtime.status !== "ok" &&
    !findings.some(({ status, detail }) => status === "problem" && detail === runtime.detail);
  if (isNews) findings.push(runtime);
  findings.push(...(await examineHost(driver.gpus)));
  return { healthy: findings.every(({ status }) => status !== "problem"), backend, findings, routes };
}

function formatFinding({ name, status, detail, remedy }: Finding): string {
  const label = `${status.padEnd(9)}${name.padEnd(15)}`;
  return label + [detail, ...(remedy ? [remedy] : [])].join(`\n${" ".repeat(label.length)}`);
}

/** A matrix whose cells point to a list of the distinct reasons. */
function formatRoutes(routes: readonly ProvedRoute[]): string {
  const reasons = [...new Set(routes.map(({ reason }) => reason))];
  const devices = [...new Set(routes.map(({ from }) => from))];
  const cell = ({ kind, reason, proved }: ProvedRoute) =>
    `${proved ? kind : "FAILED"} [${reasons.indexOf(reason) + 1}]`;
  const rows = devices.map((device) => [
    `from device ${device}`,
    ...routes.filter(({ from }) => from === device).map(cell),
  ]);
  return [
    "Routes, each tried with real bytes",
    formatTable(["", ...devices.map((device) => `to device ${device}`)], rows, "left"),
    ...reasons.map((reason, i) => `[${i + 1}] ${reason}`),
  ].join("\n");
}

export async function doctor({ json, ...flags }: DeviceFlags & { json?: boolean }): Promise<void> {
  const diagnosis = await diagnose(openOptions(flags));
  if (!diagnosis.healthy) process.exitCode = 1;
  if (json) return printJson(diagnosis);
  console.log(diagnosis.findings.map(formatFinding).join("\n"));
  if (diagnosis.routes.length > 0) console.log(`\n${formatRoutes(diagnosis.routes)}`);
}
