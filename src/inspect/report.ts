import type { Extent } from "../base/address-map.js";
import { FerryError } from "../base/errors.js";
import type { Region } from "../driver/command.js";
import type { Note, Stream } from "../driver/driver.js";
import type { Operation, StreamOperation } from "./order.js";
import type { Access, Conflict } from "./shadow.js";

function at(note: Note | undefined): string {
  return note === undefined ? "" : ` at ${note.site}`;
}

function describeStream({ name, device }: Stream): string {
  return `stream "${name}" of device ${device}`;
}

export function describeOperation(operation: Operation): string {
  const { note } = operation;
  if (operation.stream === undefined) return `${note?.name ?? "a step"} on the host${at(note)}`;
  return `${note?.name ?? operation.kind} on ${describeStream(operation.stream)}${at(note)}`;
}

/** The part of `region` that lies `within`, counted from the start of its array. */
export function describeBytes(region: Region, within: Extent = region): string {
  const begin = Math.max(region.address, within.address);
  const end = Math.min(region.address + region.bytes, within.address + within.bytes);
  if (region.owner === undefined) return `the ${end - begin} bytes at 0x${begin.toString(16)}`;
  return `bytes ${begin - region.owner.origin} to ${end - region.owner.origin} of ${region.owner.label}`;
}

export function raceError<T>(conflict: Conflict<T>, describe: (operation: T) => string, fix: string): FerryError {
  const { earlier, later } = conflict;
  const line = ({ writing, operation }: Access<T>) => `${writing ? "written" : "read"} by ${describe(operation)}`;
  const bytes = describeBytes(later.region, earlier.region);
  const earlierBytes = describeBytes(earlier.region, later.region);
  const alias = earlier.region.owner !== undefined && earlierBytes !== bytes ? `, as ${earlierBytes}` : "";
  return new FerryError(
    "RACE",
    `Race on ${bytes}: nothing orders these two operations.\n` +
      `  first:  ${line(earlier)}${alias}\n` +
      `  second: ${line(later)}\n` +
      `  fix:    ${fix}`,
  );
}

export function suggestFix(first: Operation, second: Operation): string {
  if (first.stream === undefined) return "The host is still using this memory. Start the second once it has stopped.";
  if (second.stream !== undefined) return suggestWait(first, second);
  return `Record an event on ${describeStream(first.stream)} after the first, and let the host see it finish.`;
}

function suggestWait(first: StreamOperation, second: StreamOperation): string {
  const producer = describeStream(first.stream);
  const consumer = describeStream(second.stream);
  const { signal } = first.next;

  const premature = second.waits.find((wait) => wait.event === signal?.event);
  if (premature !== undefined) {
    return `The wait${at(premature.note)} was made before the record${at(signal?.note)}, and so misses it. Swap them.`;
  }
  const empty = second.waits.find((wait) => wait.signal === undefined && wait.event.context === first.stream.context);
  // A ring's first round waits for events that are rightly unrecorded, so a record that nobody awaited comes first.
  if (signal !== undefined) {
    return (
      `The event recorded${at(signal.note)} follows the first, but is not waited for. ` +
      `Make ${consumer} wait for it before the second.`
    );
  }
  if (empty !== undefined) {
    return (
      `The event of the wait${at(empty.note)} was never recorded, so it waits for nothing. ` +
      `Record it on ${producer} after the first.`
    );
  }
  const stale = second.waits.find((wait) => wait.signal?.stream === first.stream);
  if (stale !== undefined) {
    return (
      `The event of the wait${at(stale.note)} was recorded too early${at(stale.signal?.note)}. ` +
      `Record it on ${producer} after the first.`
    );
  }
  return `Record an event on ${producer} after the first, and make ${consumer} wait for it before the second.`;
}
