import type { Block } from "../../memory/block.js";
import type { Engine } from "../engine.js";
import type { Slice } from "../slice.js";
import type { Call } from "./call.js";
import { launchOnDevice } from "./on-device.js";
import { launchOnShards } from "./on-shards.js";

export function launch(engine: Engine, call: Call): void {
  const lead = firstShardedOutput(call);
  const copies: Block[] = [];
  try {
    if (lead) launchOnShards(engine, call, lead, copies);
    else launchOnDevice(engine, call, copies);
  } finally {
    for (const block of copies) engine.transfers.releaseScratch(block);
  }
}

function firstShardedOutput({ program, values }: Call): Slice | undefined {
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value !== "number" && value.isSharded && program.parameters[index].kind !== "reads") return value;
  }
  return undefined;
}
