import { MiB } from "../../base/text.js";
import type { Operation } from "../../schedule/operation.js";
import type { Route } from "../route.js";

const LARGEST_PIECE = 32 * MiB;

/** Within one block, where no driver copy is defined: through scratch memory, starting at the end that is safe. */
export const overlapping: Route = (carrier, to, from) => {
  if (!to.overlaps(from)) return undefined;
  const { place } = to.block;
  const size = Math.min(to.bytes, LARGEST_PIECE);
  const scratch = place ? carrier.allocator.device(place, size) : carrier.allocator.pinned(size, false);
  let last: Operation | undefined;
  for (let done = 0; done < to.bytes; done += size) {
    const bytes = Math.min(size, to.bytes - done);
    const offset = to.offset < from.offset ? done : to.bytes - done - bytes;
    carrier.send(scratch.span(0, bytes), from.slice(offset, bytes));
    last = carrier.send(to.slice(offset, bytes), scratch.span(0, bytes));
  }
  carrier.releaseScratch(scratch);
  return last;
};
