import { FerryError } from "../../base/errors.js";
import type { Context, Gpu } from "../command.js";
import type { CpuOptions } from "./options.js";

export class CpuContext implements Context {
  /** Contexts whose memory this one may touch. */
  readonly peers = new Set<Context>();
  openings = 1;

  constructor(readonly gpu: Gpu) {}
}

/** The error for a call that CUDA would refuse too. */
export function refusal(reason: string): FerryError {
  return new FerryError("DRIVER", `The CPU driver refused a call: ${reason}.`);
}

/** The devices, their contexts, and which can reach which. */
export class Topology {
  readonly gpus: readonly Gpu[];
  private readonly primaries = new Map<Gpu, CpuContext>();

  constructor(
    private readonly options: CpuOptions,
    totalBytes: number,
  ) {
    this.gpus = Array.from({ length: options.devices }, (_, ordinal) => ({
      ordinal,
      name: "CPU device",
      uuid: `GPU-00000000-0000-0000-0000-${ordinal.toString(16).padStart(12, "0")}`,
      architecture: 0,
      multiprocessors: 1,
      totalBytes,
    }));
  }

  open(gpu: Gpu, primary: boolean): CpuContext {
    const shared = primary ? this.primaries.get(gpu) : undefined;
    if (shared !== undefined && shared.openings > 0) {
      shared.openings++;
      return shared;
    }
    const context = new CpuContext(gpu);
    if (primary) this.primaries.set(gpu, context);
    return context;
  }

  hasPath(from: number, to: number): boolean {
    const { peerAccess = true } = this.options;
    return from === to || (typeof peerAccess === "boolean" ? peerAccess : peerAccess[from]?.[to] === true);
  }

  enablePeer(context: CpuContext, peer: Context): string | undefined {
    if (context === peer || context.peers.has(peer)) return undefined;
    if (context.gpu === peer.gpu) return "two contexts on one device cannot be peers (error 217)";
    if (!this.hasPath(context.gpu.ordinal, peer.gpu.ordinal)) return "the devices have no peer path (error 217)";
    if (context.peers.size >= (this.options.faults?.maxPeers ?? Infinity)) {
      return "the device has too many peers (error 711)";
    }
    context.peers.add(peer);
    return undefined;
  }
}
