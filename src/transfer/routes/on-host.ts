import { MiB } from "../../base/text.js";
import type { Span } from "../../memory/block.js";
import { type Operation, taskOperation } from "../../schedule/operation.js";
import { BRIEF_BYTES } from "../commands.js";
import { MOST_STRIDES } from "../host/board.js";
import { HostCopy, WRITE_COMBINED_STRIDE } from "../host/host-copy.js";
import { type Carrier, isOutside, type Route } from "../route.js";
import { recordCopy } from "./direct.js";

const CHUNK_BYTES = 8 * MiB;
const MOST_CHUNKS_POSTED = 4;

/** Neither end is on a device, so the CPU copies: the driver would block its caller. */
export const onHost: Route = (carrier, to, from) => {
  if (to.place || from.place) return undefined;
  const { scheduler, places } = carrier;
  // A graph has no place for the CPU, but a kernel reaches both ends.
  if (scheduler.draft) return recordCopy(carrier, scheduler.lanes.of(places.handy, "local"), to, from);
  const start = (operation: Operation): void => copyOnHost(carrier, operation, to, from);
  return scheduler.add(taskOperation({ reads: [from], writes: [to], effect: "copies" }, { awaits: "done", start }));
};

function copyOnHost(carrier: Carrier, operation: Operation, to: Span, from: Span): void {
  const { scheduler, crew } = carrier;
  // The caller's array or file is better left as it was than given bytes that are known to be wrong.
  if (isOutside(to)) operation.failure ??= scheduler.spread.causeIn([from], operation.serial);
  if (to.bytes > (from.block.writeCombined ? WRITE_COMBINED_STRIDE : BRIEF_BYTES)) {
    postChunks(carrier, operation, to, from);
    return;
  }
  new HostCopy(scheduler, operation, to, from).runNow(crew);
  scheduler.conclude(operation);
}

function postChunks({ scheduler, crew }: Carrier, operation: Operation, to: Span, from: Span): void {
  const chunk = from.block.writeCombined ? MOST_STRIDES * WRITE_COMBINED_STRIDE : CHUNK_BYTES;
  let offset = 0;
  let posted = 0;
  const topUp = (): void => {
    for (; posted < MOST_CHUNKS_POSTED && offset < to.bytes && !operation.failure; posted++, offset += chunk) {
      const bytes = Math.min(chunk, to.bytes - offset);
      crew.post(new HostCopy(scheduler, operation, to.slice(offset, bytes), from.slice(offset, bytes), onChunk));
    }
    if (posted === 0) scheduler.conclude(operation);
  };
  const onChunk = (): void => {
    posted--;
    topUp();
  };
  topUp();
}
