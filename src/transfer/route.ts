import type { Allocator } from "../memory/allocator.js";
import type { Block, Span } from "../memory/block.js";
import type { Places } from "../memory/place.js";
import type { Operation } from "../schedule/operation.js";
import type { Scheduler } from "../schedule/scheduler.js";
import type { Channel, ChannelShape } from "./channel.js";
import type { Crew } from "./host/crew.js";
import type { End, Links } from "./links.js";
import type { Pockets } from "./pockets.js";

/** Bytes queued so far, by the way they go. "host" is between pinned memory, JavaScript arrays and files. */
export type BytesByRoute = Record<"local" | "peer" | "staged" | "upload" | "download" | "host", number>;

/** What routes work with. */
export interface Carrier {
  readonly scheduler: Scheduler;
  readonly allocator: Allocator;
  readonly places: Places;
  readonly links: Links;
  readonly crew: Crew;
  readonly pockets: Pockets;
  /** The channel of that shape for one device or pair of devices, which `key` tells apart. */
  channel(shape: ChannelShape, key: number): Channel;
  /** Gives up memory once the work queued on it is done, or leaves it to the recording that the work is part of. */
  releaseScratch(block: Block): void;
  /** Adds to the statistics. An end with no place is on the host. */
  count(to: End, from: End, bytes: number): void;
  /** Counts a copy and sends it. */
  copy(to: Span, from: Span): Operation;
  /** Queues a copy by the first route that connects its ends. */
  send(to: Span, from: Span): Operation;
}

/**
 * One way to turn two spans of the same length into operations. Returns the last that it queued, or nothing if it does
 * not connect them.
 */
export type Route = (carrier: Carrier, to: Span, from: Span) => Operation | undefined;

/** A JavaScript array or a file: no device can reach it. */
export function isOutside({ block }: Span): boolean {
  return block.kind === "borrowed" || block.kind === "file";
}
