import { overlaps } from "../../base/address-map.js";
import { FerryError } from "../../base/errors.js";
import type { Copy, Graph, GraphNode, Region } from "../command.js";
import type { Allocation, Memory } from "./memory.js";
import type { BrokenPeer } from "./options.js";
import { type CpuContext, refusal } from "./topology.js";

export interface Damage {
  readonly region: Region;
  readonly fault: BrokenPeer;
}

/** A command that has been found legal. */
export interface Plan {
  readonly command: GraphNode["command"];
  /** One for each region read, then one for each region written. */
  readonly allocations: readonly Allocation[];
  /** What a broken peer path will ruin. */
  readonly damage: readonly Damage[];
}

export interface CpuGraph extends Graph {
  readonly plans: readonly Plan[];
  readonly allocations: readonly Allocation[];
  /** For each node, the nodes that name it in `after`. */
  readonly followers: readonly (readonly number[])[];
}

const NO_DAMAGE: readonly Damage[] = [];

/** Refuses what CUDA would refuse or fault on, so that running a plan can never crash the process. */
export class Planner {
  constructor(
    private readonly memory: Memory,
    private readonly brokenPeers: readonly BrokenPeer[],
  ) {}

  plan(context: CpuContext, command: Plan["command"]): Plan {
    const peer = command.kind === "copy" ? command.peer : undefined;
    const reader = (peer?.from ?? context) as CpuContext;
    const writer = (peer?.to ?? context) as CpuContext;
    const allocations: Allocation[] = [];
    for (const region of command.reads) allocations.push(this.memory.resolve(region, reader));
    for (const region of command.writes) allocations.push(this.memory.resolve(region, writer));

    if (command.kind === "copy" || command.kind === "copyMany") checkPairs(command.reads, command.writes);
    if (command.kind === "copy") checkCopy(command, allocations);
    if (command.kind === "launch" && command.image.host === undefined) {
      throw new FerryError(
        "UNSUPPORTED",
        `The CUDA kernel ${command.image.entry} needs a GPU. CPU devices run only kernels made by kernel().`,
      );
    }
    const isStagedByDriver = peer !== undefined && !reader.peers.has(writer);
    const damage =
      this.brokenPeers.length === 0 || isStagedByDriver
        ? NO_DAMAGE
        : this.damageTo(command, allocations, context.gpu.ordinal);
    return { command, allocations, damage };
  }

  planGraph(nodes: readonly GraphNode[]): CpuGraph {
    const followers = nodes.map((): number[] => []);
    nodes.forEach(({ after }, index) => {
      for (const earlier of after) {
        if (!(earlier >= 0 && earlier < index)) throw refusal(`graph node ${index} cannot follow node ${earlier}`);
        followers[earlier].push(index);
      }
    });
    const plans = nodes.map((node) => this.plan(node.context as CpuContext, node.command));
    return { nodes, plans, followers, allocations: [...new Set(plans.flatMap((plan) => plan.allocations))] };
  }

  /** A copy engine moves bytes from end to end. A kernel fetches them to its own device, and stores them from there. */
  private damageTo(command: Plan["command"], allocations: readonly Allocation[], runner: number): Damage[] {
    const mechanism = command.kind === "copy" ? "copy" : "kernel";
    const faultOn = (from: number | undefined, to: number | undefined) =>
      this.brokenPeers.find(
        (fault) => fault.from === from && fault.to === to && [mechanism, "both"].includes(fault.by ?? "both"),
      );
    const sources = allocations.slice(0, command.reads.length).map((allocation) => allocation.ordinal);
    const fetchFaults = sources.map((source) => faultOn(source, runner));
    return command.writes.flatMap((region, index) => {
      const target = allocations[sources.length + index].ordinal;
      const fetchFault = command.kind === "copyMany" ? fetchFaults[index] : fetchFaults.find(Boolean);
      const fault = command.kind === "copy" ? faultOn(sources[0], target) : (fetchFault ?? faultOn(runner, target));
      return fault === undefined ? [] : [{ region, fault }];
    });
  }
}

function checkPairs(reads: readonly Region[], writes: readonly Region[]): void {
  if (reads.length !== writes.length) throw refusal("a copy needs as many sources as destinations");
  for (let index = 0; index < reads.length; index++) {
    if (reads[index].bytes !== writes[index].bytes) throw refusal("the two ends of a copy differ in size");
    if (overlaps(reads[index], writes[index])) throw refusal("the two ends of a copy overlap");
  }
}

function checkCopy(copy: Copy, [from, to]: readonly Allocation[]): void {
  if (from.context === undefined && to.context === undefined) throw refusal("a copy engine cannot copy host to host");
  if (copy.peer !== undefined && (from.context === undefined || to.context === undefined)) {
    throw refusal("both ends of a peer copy must be device memory");
  }
}
