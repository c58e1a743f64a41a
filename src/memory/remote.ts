import { readFileSync, readlinkSync } from "node:fs";
import { lazy } from "../base/native.js";
import type { Driver } from "../driver/driver.js";
import { Block } from "./block.js";
import type { Place } from "./place.js";

/** Processes with the same one can see each other under /proc. */
export const containerId: () => string = lazy(() => {
  const boot = readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();
  return `${boot} ${readlinkSync("/proc/self/ns/pid")} ${readlinkSync("/proc/self/ns/user")}`;
});

/** The same in all threads of a process. */
export function processId(): string {
  return `${containerId()} ${process.pid}`;
}

/** A block as another thread of the process can use it. */
export interface BlockAddress {
  readonly kind: "device" | "pinned";
  readonly bytes: number;
  readonly address: number;
  readonly host: number;
  readonly writeCombined: boolean;
}

export function addressOfBlock({ kind, bytes, address, host, writeCombined }: Block): BlockAddress {
  return { kind: kind as BlockAddress["kind"], bytes, address, host, writeCombined };
}

/** The IPC handle of a device block, in hex. */
export function exportBlock(driver: Driver, block: Block): string {
  return Buffer.from(driver.exportMemory((block.place as Place).context, block.address)).toString("hex");
}

/** Memory that another thread, or another runtime, of this process owns. */
export function adoptBlock(driver: Driver, place: Place, source: BlockAddress): Block {
  const { context } = place;
  const free = driver.adopt(context, source.address, source.bytes, source.kind);
  const foreign = source.kind === "device";
  return new Block({ ...source, place: foreign ? place : undefined, foreign, context, free });
}

/** Device memory of another process. A handle does not say how many `bytes` it has. */
export function importBlock(driver: Driver, place: Place, handle: string, bytes: number = 0): Block {
  const { context } = place;
  const address = driver.importMemory(context, Buffer.from(handle, "hex"));
  return new Block({
    kind: "device",
    bytes,
    address,
    place,
    foreign: true,
    context,
    free: () => driver.closeImport(context, address),
  });
}

/** Another name for a block's first `bytes`, ordered with them, that can be given up without freeing them. */
export function aliasOf(block: Block, free: () => void, bytes: number = block.bytes): Block {
  return new Block({ ...block, bytes, free });
}
