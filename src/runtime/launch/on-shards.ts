import { FerryError } from "../../base/errors.js";
import type { Block } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import { invalid } from "../arguments.js";
import type { Engine } from "../engine.js";
import { markFresh, refreshHalos } from "../halo.js";
import type { Slice } from "../slice.js";
import type { Layout, Shard, Stripe } from "../storage.js";
import type { Call } from "./call.js";
import { bringWithinReach } from "./on-device.js";
import { mirroredWindow, shardReach } from "./reach.js";
import { Share } from "./share.js";
import { submitShare } from "./submit.js";

/** Each device runs the rows that it holds of `lead`, the first sharded array that the launch writes. */
export function launchOnShards(engine: Engine, call: Call, lead: Slice, copies: Block[]): void {
  const { shards } = lead.storage.layout as Layout;
  const layoutsRead = checkSplit(call, lead, shards);
  if (call.size === 0) return;
  for (const layout of layoutsRead) engine.recorder?.layouts.add(layout);
  refreshHalos(engine.transfers, layoutsRead);
  // Every share is planned before any is queued: queuing one makes stripes stale that the next must see as they were.
  const shares: Share[] = [];
  const mirrored: Stripe[] = [];
  for (const { place } of shards) {
    const [firstRow, endRow] = [rowAt(lead, place, "ownBegin"), rowAt(lead, place, "ownEnd")];
    if (firstRow === endRow) continue;
    const share = new Share(call, place, firstRow, endRow);
    addArguments(engine, share, copies, mirrored);
    shares.push(share);
  }
  for (const share of shares) submitShare(engine, share);
  markFresh(mirrored);
}

function addArguments(engine: Engine, share: Share, copies: Block[], mirrored: Stripe[]): void {
  const { call, place } = share;
  for (let index = 0; index < call.values.length; index++) {
    const value = call.values[index];
    if (typeof value === "number") {
      share.addScalar(value);
      continue;
    }
    const reach = value.isSharded ? shardReach(value, place) : bringWithinReach(engine, value, place, copies);
    // Neighbours may be reading the halo of an array that is updated in place, so nobody stores into that one.
    const mayMirror = call.program.parameters[index].kind === "writes";
    const window = mayMirror ? mirroredWindow(value, reach, engine.transfers.links) : undefined;
    share.addArray(reach, window ?? reach.window);
    if (!window) continue;
    engine.recorder?.layouts.add(value.storage.layout as Layout);
    for (const stripe of (reach.shard as Shard).outgoing) {
      engine.transfers.count(stripe.target.place, place, stripe.target.bytes);
      share.addWrite(stripe.target);
      mirrored.push(stripe);
    }
  }
}

function rowAt(array: Slice, place: Place, edge: "ownBegin" | "ownEnd"): number {
  return array.length === 0 ? 0 : shardReach(array, place).window[edge] / (array.length / array.shape[0]);
}

/** Returns the layouts whose halos the launch may read. */
function checkSplit({ program, values, extent, device }: Call, lead: Slice, shards: readonly Shard[]): Layout[] {
  if (device) throw invalid(`${program.name} writes a sharded array, so it runs on that array's devices. Omit device.`);
  if (extent[0] !== lead.shape[0]) {
    const message = `${program.name} writes (${lead}), so its extent must begin with ${lead.shape[0]}, not ${extent[0]}.`;
    throw new FerryError("LENGTH_MISMATCH", message);
  }
  const layoutsRead: Layout[] = [];
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value === "number") continue;
    const { kind, name } = program.parameters[index];
    const layout = value.isSharded ? value.storage.layout : undefined;
    if (layout && kind !== "writes" && !layoutsRead.includes(layout)) layoutsRead.push(layout);
    if (kind === "reads" || (layout && isSplitAlike(value, lead, shards))) continue;
    throw invalid(
      `${program.name} writes ${name} (${value}), which is not split into whole rows as (${lead}) is. ` +
        "Make all the arrays that it writes by shard, with the same devices and sizes.",
    );
  }
  return layoutsRead;
}

function isSplitAlike(array: Slice, lead: Slice, shards: readonly Shard[]): boolean {
  if (array.shape[0] !== lead.shape[0]) return false;
  for (const { place } of shards) {
    const [firstRow, endRow] = [rowAt(array, place, "ownBegin"), rowAt(array, place, "ownEnd")];
    const [leadFirst, leadEnd] = [rowAt(lead, place, "ownBegin"), rowAt(lead, place, "ownEnd")];
    const bothEmpty = firstRow === endRow && leadFirst === leadEnd;
    if (!Number.isInteger(endRow) || !(bothEmpty || (firstRow === leadFirst && endRow === leadEnd))) return false;
  }
  return true;
}
