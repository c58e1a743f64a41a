import { AddressMap, covers } from "../base/address-map.js";
import { FerryError } from "../base/errors.js";
import type { Command, Footprint, GraphNode, Region } from "../driver/command.js";
import { type Clock, hasSeen, join, type Place, setEntry } from "./clock.js";
import { describeBytes, raceError } from "./report.js";
import { Shadow } from "./shadow.js";

interface PlacedNode extends Place {
  readonly index: number;
}

/** The pairs of one copy run in any order, so they can race with each other. */
export function checkPairs(command: Command, name: () => string): void {
  if (command.kind !== "copy" && command.kind !== "copyMany") return;
  const shadow = new Shadow<number>();
  const unordered = () => false;
  const describe = (pair: number) => `pair ${pair} of ${name()}`;
  command.writes.forEach((region, pair) => {
    const write = { reads: [], writes: [region] };
    const conflict = shadow.findConflict(pair, write, unordered);
    if (conflict !== undefined) throw raceError(conflict, describe, "Make them separate copies.");
    shadow.add(pair, write, unordered);
  });
  command.reads.forEach((region, pair) => {
    const conflict = shadow.findConflict(pair, { reads: [region], writes: [] }, unordered);
    if (conflict !== undefined) throw raceError(conflict, describe, "Copy through a separate array.");
  });
}

/** Checks the nodes against each other, and returns all that they touch. */
export function checkGraph(nodes: readonly GraphNode[]): Footprint {
  const shadow = new Shadow<PlacedNode>();
  const clocks: Clock[] = [];
  const laneLengths: number[] = [];
  const describe = ({ index }: { index: number }) => {
    const { command } = nodes[index];
    return `node ${index} (${command.kind === "launch" ? command.image.entry : command.kind}) of a recording`;
  };
  nodes.forEach(({ command, after }, index) => {
    const clock: Clock = [];
    for (const earlier of after) join(clock, clocks[earlier] ?? []);
    // A node continues any lane that lies wholly before it, which keeps clocks as short as the graph is wide.
    const open = laneLengths.findIndex((count, lane) => hasSeen(clock, { lane, count }));
    const lane = open < 0 ? laneLengths.push(0) - 1 : open;
    const node = { lane, count: ++laneLengths[lane], index };
    const isBefore = (earlier: Place) => hasSeen(clock, earlier);

    checkPairs(command, () => describe(node));
    const conflict = shadow.findConflict(node, command, isBefore);
    if (conflict !== undefined) throw raceError(conflict, describe, "The second node must come after the first.");
    shadow.add(node, command, isBefore);
    setEntry(clock, lane, node.count);
    clocks.push(clock);
  });
  return {
    reads: union(nodes.flatMap((node) => node.command.reads)).entries,
    writes: union(nodes.flatMap((node) => node.command.writes)).entries,
  };
}

/** Other work is ordered against what a replay declares, so that must include all that its nodes touch. */
export function checkDeclared(declared: Footprint, touched: Footprint, name: () => string): void {
  const requirements = [
    { verb: "writes", regions: touched.writes, allowed: union(declared.writes) },
    { verb: "reads", regions: touched.reads, allowed: union([...declared.reads, ...declared.writes]) },
  ];
  for (const { verb, regions, allowed } of requirements) {
    for (const region of regions) {
      const cover = allowed.at(region.address);
      if (cover !== undefined && covers(cover, region)) continue;
      const message = `${name()} ${verb} ${describeBytes(region)} without declaring it, so nothing is ordered against that.`;
      throw new FerryError("RACE", message);
    }
  }
}

function union(regions: readonly Region[]): AddressMap<Region> {
  const merged = new AddressMap<Region>();
  const { entries } = merged;
  for (const region of regions.toSorted((a, b) => a.address - b.address)) {
    const last = entries.at(-1);
    if (last === undefined || last.address + last.bytes < region.address) entries.push(region);
    else if (!covers(last, region)) {
      entries[entries.length - 1] = { ...last, bytes: region.address + region.bytes - last.address };
    }
  }
  return merged;
}
