import { join } from "node:path";
import { FerryError } from "../../base/errors.js";
import { type DeviceCode, nvrtcInfo, runNvrtc } from "./nvrtc.js";
import { type Demand, describeMismatch, proofPrelude, proofUse } from "./proof.js";

export interface CompileJob {
  readonly name: string;
  readonly source: string;
  readonly flags: readonly string[];
  readonly demands: readonly Demand[];
  readonly architecture: number;
}

const MAX_LOG_CHARACTERS = 8000;

/** Blocks. Compiles the source together with a proof that the kernel matches its signature. */
export function compile({ name, source, flags, demands, architecture }: CompileJob): DeviceCode {
  const unit = {
    fileName: `${/\w+/.exec(name)?.[0]}.cu`,
    prelude: proofPrelude(demands),
    flags: [...(flags.some(isTargetFlag) ? [] : [targetFlag(architecture)]), ...flags, ...includeFlags()],
  };
  const proved = runNvrtc({ ...unit, name, source: source + proofUse(name) });
  if (!("log" in proved)) return proved;

  // Errors in the source spill over into the proof, so the source is judged alone first.
  const alone = runNvrtc({ ...unit, source });
  if ("log" in alone) throw compileError(`Kernel ${name} does not compile.${headerHint(alone.log)}`, alone.log, source);
  const mismatch = describeMismatch(proved.log, demands);
  if (mismatch)
    throw new FerryError("SIGNATURE_MISMATCH", `The signature of ${name} does not match its source. ${mismatch}`);
  throw compileError(
    `The source has no usable kernel ${name}. The name must pick out one __global__ function, ` +
      "with its namespace and all its template arguments.",
    proved.log,
    source,
  );
}

function isTargetFlag(flag: string): boolean {
  return /^(-arch|--gpu-architecture)\b/.test(flag);
}

/** A cubin where NVRTC knows the GPU. For a newer one, PTX that the driver finishes. */
export function targetFlag(architecture: number): string {
  const { architectures, version, path } = nvrtcInfo();
  const nearest = architectures.findLast((known) => known <= architecture);
  if (nearest) return `--gpu-architecture=${nearest === architecture ? "sm" : "compute"}_${nearest}`;
  throw new FerryError(
    "MISSING_LIBRARY",
    `NVRTC ${version} (${path}) no longer compiles for compute capability ${(architecture / 10).toFixed(1)}. ` +
      "Install NVRTC 12, and set GPUFERRY_NVRTC to its folder.",
  );
}

function includeFlags(): string[] {
  const { headers } = nvrtcInfo();
  return headers ? [headers, join(headers, "cccl")].map((folder) => `--include-path=${folder}`) : [];
}

function headerHint(log: string): string {
  if (!/(cannot|could not) open source file/.test(log)) return "";
  const { headers } = nvrtcInfo();
  const toolkit = headers
    ? `CUDA's headers come from ${headers}, and the host's C and C++ headers cannot be used.`
    : "CUDA's headers were not found: install the toolkit, pip's nvidia-cuda-runtime or conda's cuda-cudart-dev.";
  return ` ${toolkit} Add other folders with flags: ["-I/folder"].`;
}

function compileError(summary: string, log: string, source: string): FerryError {
  const shown = log.length > MAX_LOG_CHARACTERS ? `${log.slice(0, MAX_LOG_CHARACTERS)}\n...` : log;
  const lines = source.split("\n");
  // NVRTC 12.0 gives a line's number without its text.
  const quoted = shown.replace(/^\w+\.cu\((\d+)\): .*$/gm, (message, number) => {
    const line = lines[Number(number) - 1]?.trim().slice(0, 200) ?? "";
    return shown.includes(line) ? message : `${message}\n  ${line}`;
  });
  return new FerryError("KERNEL_COMPILE", `${summary}\n${quoted}`);
}
