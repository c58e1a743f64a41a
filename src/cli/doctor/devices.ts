import { formatBytes, MiB } from "../../base/text.js";
import { type Device, kernel, type Runtime, writes } from "../../index.js";
import { timeCopies } from "../measure/copies.js";
import { verifyArray } from "../measure/data.js";
import { inStep } from "../measure/timing.js";
import { runSteps, type Step } from "../output.js";
import { examine, type Finding } from "./finding.js";

/** Several staging chunks, and a ragged last one. */
const PROOF_BYTES = 9 * MiB + 1;
/** As much as transfers ever use for staging. */
const PINNED_BYTES = 256 * MiB;
const KERNEL_LENGTH = 1000;

export interface ProvedRoute {
  readonly from: number;
  readonly to: number;
  readonly kind: string;
  readonly reason: string;
  /** Whether real bytes crossed it intact. */
  readonly proved: boolean;
}

const count = kernel({ to: writes(Int32Array) }, ({ to }, [i]) => {
  to[i] = i;
});

async function tryDevice(gpu: Runtime, device: Device): Promise<string> {
  await timeCopies(gpu, [["javascript", device]], PROOF_BYTES, { pace: inStep(1) });
  const to = device.alloc(Int32Array, KERNEL_LENGTH);
  gpu.launch(count, KERNEL_LENGTH, { to });
  await verifyArray(
    to,
    Int32Array.from({ length: KERNEL_LENGTH }, (_, i) => i),
  );
  const { free, total } = device.memory();
  return `${device.name}, ${formatBytes(free)} free of ${formatBytes(total)}, ${device.uuid}; copies and kernels work`;
}

async function tryPinning(gpu: Runtime): Promise<string> {
  const pinned = gpu.pinned(Uint8Array, PINNED_BYTES);
  await pinned.ready();
  pinned.dispose();
  return `${formatBytes(PINNED_BYTES)} can be pinned`;
}

/** Staging between GPUs works, but at the speed of the host's link. */
function adviseOn(gpu: Runtime, routes: readonly ProvedRoute[]): Finding[] {
  const staged = routes.filter(
    ({ from, to, kind }) => kind === "staged" && gpu.devices[from].uuid !== gpu.devices[to].uuid,
  );
  if (gpu.backend !== "cuda" || staged.length === 0) return [];
  const detail = `${staged.length} of the routes between GPUs go through the host, for the reasons below.`;
  const remedy =
    "`nvidia-smi topo -p2p r` shows which pairs can have peer access; many GeForce cards cannot. " +
    "Where it is reported but bytes do not arrive, boot with iommu=pt and turn PCIe ACS off.";
  return [{ name: "peer access", status: "warning", detail, remedy }];
}

/** Sends real bytes to every device and over every route. */
export async function examineDevices(gpu: Runtime): Promise<{ findings: Finding[]; routes: ProvedRoute[] }> {
  const findings: Finding[] = [];
  const routes: ProvedRoute[] = [];
  const step = (name: string, status: Finding["status"], look: () => Promise<string>): Step => ({
    name,
    run: async () => void findings.push(await examine(name, status, look)),
  });

  function routeStep(from: Device, to: Device): Step {
    const name = `route ${from.index} → ${to.index}`;
    async function run() {
      let route = { kind: "none", reason: "it could not be set up" };
      const finding = await examine(name, "problem", async () => {
        route = await gpu.route(from, to);
        await timeCopies(gpu, [[from, to]], PROOF_BYTES, { pace: inStep(1) });
        return route.reason;
      });
      const proved = finding.status === "ok";
      routes.push({ from: from.index, to: to.index, kind: route.kind, reason: route.reason, proved });
      if (!proved) findings.push({ ...finding, remedy: "Try GPUFERRY_PEER_ACCESS=0, which copies through the host." });
    }
    return { name, run };
  }

  await runSteps([
    ...gpu.devices.map((device) => step(`device ${device.index}`, "problem", () => tryDevice(gpu, device))),
    ...gpu.devices.flatMap((from) => gpu.devices.map((to) => routeStep(from, to))),
    step("pinned memory", "warning", () => tryPinning(gpu)),
  ]);
  return { findings: [...findings, ...adviseOn(gpu, routes)], routes };
}
