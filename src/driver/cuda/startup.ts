import { promisify } from "node:util";
import { FerryError } from "../../base/errors.js";
import type { Gpu } from "../command.js";
import { CU, STATUS } from "./bindings.js";
import { bind, cu, out, textIn, wideOut } from "./library.js";
import { check, failure } from "./status.js";

const OLDEST_VERSION = 12000;

const REMEDIES: Record<number, string> = {
  [STATUS.SYSTEM_DRIVER_MISMATCH]: "The driver's library and kernel module differ, as after an upgrade: reboot.",
  [STATUS.SYSTEM_NOT_READY]: "Check that the driver's services, such as nvidia-fabricmanager, are running.",
};

function noVisibleGpu(): FerryError {
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  const hint = visible === undefined ? "" : ` CUDA_VISIBLE_DEVICES is ${JSON.stringify(visible)}.`;
  return new FerryError("NO_GPU", `The NVIDIA driver sees no GPU.${hint}`);
}

/** For example "CUDA 12.1" for 12010. */
export function versionName(version: number): string {
  return `CUDA ${Math.floor(version / 1000)}.${Math.floor((version % 1000) / 10)}`;
}

/** Starts the driver on another thread, since that takes a third of a second, and returns its version. */
export async function startDriver(): Promise<number> {
  const status = await promisify(bind("cuInit").async)(0);
  if (status === STATUS.NO_DEVICE) throw noVisibleGpu();
  if (status === STATUS.STUB_LIBRARY) {
    throw new FerryError("NO_GPU", "The libcuda.so.1 on the library path is the CUDA toolkit's stub, not a driver.");
  }
  if (status !== 0) {
    const remedy = REMEDIES[status] ?? "Check that nvidia-smi works, and reinstall the NVIDIA driver if it does not.";
    throw failure(status, "cuInit", "DRIVER", remedy);
  }
  check(bind("cuDriverGetVersion")(out), "cuDriverGetVersion");
  const version = out[0];
  if (version >= OLDEST_VERSION) return version;
  throw new FerryError(
    "DRIVER",
    `The NVIDIA driver supports ${versionName(version)}, and gpuferry needs ${versionName(OLDEST_VERSION)}. ` +
      "Install driver 525 or later.",
  );
}

export function listGpus(): Gpu[] {
  check(cu().cuDeviceGetCount(out), "cuDeviceGetCount");
  if (out[0] === 0) throw noVisibleGpu();
  return Array.from({ length: out[0] }, (_, ordinal) => describeGpu(ordinal));
}

/** The CUdevice of a GPU. */
export function deviceAt(ordinal: number): number {
  check(cu().cuDeviceGet(out, ordinal), "cuDeviceGet");
  return out[0];
}

function describeGpu(ordinal: number): Gpu {
  const device = deviceAt(ordinal);
  const attribute = (which: number) => {
    check(cu().cuDeviceGetAttribute(out, which, device), "cuDeviceGetAttribute");
    return out[0];
  };
  const [name, uuid] = [Buffer.alloc(256), Buffer.alloc(16)];
  check(cu().cuDeviceGetName(name, name.length, device), "cuDeviceGetName");
  check(cu().cuDeviceGetUuid_v2(uuid, device), "cuDeviceGetUuid");
  check(cu().cuDeviceTotalMem_v2(out, device), "cuDeviceTotalMem");
  const totalBytes = wideOut();
  return {
    ordinal,
    name: textIn(name),
    uuid: uuid.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "GPU-$1-$2-$3-$4-"),
    architecture:
      10 * attribute(CU.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
      attribute(CU.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
    multiprocessors: attribute(CU.DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
    totalBytes,
  };
}
