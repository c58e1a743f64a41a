import type { Block } from "../../memory/block.js";
import type { Engine } from "../engine.js";
import { markFresh, refreshHalos } from "../halo.js";
import type { Slice } from "../slice.js";
import type { Arguments, Call } from "./call.js";
import { planOnDevice } from "./on-device.js";
import { planOnShards } from "./on-shards.js";
import type { Plan, Plans } from "./plan.js";
import { submitShare } from "./submit.js";

export function relaunch(engine: Engine, plan: Plan, args: Arguments): void {
  for (const share of plan.shares) share.takeScalars(args);
  if (plan.halos) refreshHalos(engine.transfers, plan.halos.layoutsRead);
  run(engine, plan);
}

/** Given `plans`, it keeps its own there if that can be used again. */
export function launch(engine: Engine, call: Call, plans?: Plans): void {
  const lead = firstShardedOutput(call);
  const copies: Block[] = [];
  try {
    const plan = lead ? planOnShards(engine, call, lead, copies) : planOnDevice(engine, call, copies);
    if (!plan) return;
    if (copies.length === 0) plans?.keep(plan);
    run(engine, plan);
  } finally {
    for (const block of copies) engine.transfers.releaseScratch(block);
  }
}

function run(engine: Engine, { shares, halos }: Plan): void {
  for (const share of shares) submitShare(engine, share);
  if (!halos) return;
  for (const { target, source } of halos.mirrored) engine.transfers.count(target, source, target.bytes);
  markFresh(halos.mirrored);
}

function firstShardedOutput({ program, values }: Call): Slice | undefined {
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value !== "number" && value.isSharded && program.parameters[index].kind !== "reads") return value;
  }
  return undefined;
}
