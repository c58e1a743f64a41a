import { GiB, MiB } from "../../base/text.js";
import type { Span } from "../../memory/block.js";
import { type Operation, taskOperation } from "../../schedule/operation.js";
import { BRIEF_BYTES, copyManyCommand, sizedOperation } from "../commands.js";
import { HostCopy } from "../host/host-copy.js";
import type { Carrier, Route } from "../route.js";

const CHUNK_BYTES = 8 * MiB;
const MOST_CHUNKS_POSTED = 4;

/** Neither end is on a device, so the CPU copies: the driver would block its caller. */
export const onHost: Route = {
  connects: (_, to, from) => !to.place && !from.place,

  queue(carrier, to, from) {
    if (carrier.scheduler.draft) return recordAsKernel(carrier, to, from);
    const start = (operation: Operation): void => postChunks(carrier, operation, to, from);
    return carrier.scheduler.add(
      taskOperation({ reads: [from], writes: [to], effect: "copies" }, { awaits: "done", start }),
    );
  },
};

function postChunks({ scheduler, crew }: Carrier, operation: Operation, to: Span, from: Span): void {
  const whole = new HostCopy(scheduler, operation, to, from, () => scheduler.conclude(operation));
  if (to.bytes <= (from.block.writeCombined ? whole.stride : BRIEF_BYTES)) {
    crew.runNow(whole);
    return;
  }
  let offset = 0;
  let posted = 0;
  const topUp = (): void => {
    for (; posted < MOST_CHUNKS_POSTED && offset < to.bytes && !operation.failure; posted++, offset += CHUNK_BYTES) {
      const bytes = Math.min(CHUNK_BYTES, to.bytes - offset);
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

/** A graph has no place for the CPU, but a kernel reaches both ends. */
function recordAsKernel({ scheduler, places }: Carrier, to: Span, from: Span): Operation {
  const lane = scheduler.lanes.of(places.handy, "local");
  let last: Operation | undefined;
  for (let offset = 0; offset < to.bytes; offset += GiB) {
    const bytes = Math.min(GiB, to.bytes - offset);
    const command = copyManyCommand([to.slice(offset, bytes)], [from.slice(offset, bytes)]);
    last = scheduler.add(sizedOperation(command, "copies", lane, bytes));
  }
  return last as Operation;
}
