import { existsSync, statfsSync } from "node:fs";
import { formatBytes, MiB } from "../../base/text.js";
import type { Gpu } from "../../driver/command.js";
import { targetFlag } from "../../kernel/cuda/compile.js";
import { nvrtcInfo } from "../../kernel/cuda/nvrtc.js";
import { findMpi } from "../../ranks/mpi/library.js";
import { findNccl } from "../../ranks/nccl/library.js";
import { examine, type Finding } from "./finding.js";

const SHARED_MEMORY = "/dev/shm";
const ENOUGH_SHARED_BYTES = 256 * MiB;

function sharedMemory(): Finding {
  const { bavail, blocks, bsize } = existsSync(SHARED_MEMORY)
    ? statfsSync(SHARED_MEMORY)
    : { bavail: 0, blocks: 0, bsize: 0 };
  const detail = `${formatBytes(bavail * bsize)} free of ${formatBytes(blocks * bsize)}`;
  if (bavail * bsize >= ENOUGH_SHARED_BYTES) return { name: SHARED_MEMORY, status: "ok", detail };
  const remedy =
    "NCCL and MPI may run out of it. In Docker, pass --shm-size=1g; elsewhere, free some of it or remount it larger.";
  return { name: SHARED_MEMORY, status: "warning", detail, remedy };
}

function mpi(): Finding {
  const found = findMpi().map(({ family, path }) => `${family} at ${path}`);
  if (found.length > 0) return { name: "MPI", status: "ok", detail: found.join("; ") };
  const remedy = "Only ranks on several machines need it. Install Open MPI or MPICH, such as Debian's openmpi-bin.";
  return { name: "MPI", status: "warning", detail: "Neither Open MPI nor MPICH was found.", remedy };
}

/** What needs no work on a device. Each library serves one feature, so its absence is only a warning. */
export async function examineHost(gpus: readonly Gpu[]): Promise<Finding[]> {
  return [
    sharedMemory(),
    await examine("NVRTC", "warning", () => {
      const { version, path } = nvrtcInfo();
      for (const { architecture } of gpus) targetFlag(architecture); // Throws for a GPU that it has dropped.
      return `${version} at ${path}`;
    }),
    await examine("NCCL", "warning", () => {
      const { version, path } = findNccl();
      return `${version} at ${path}`;
    }),
    mpi(),
  ];
}
