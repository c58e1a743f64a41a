import { FerryError, hasCode } from "../../base/errors.js";
import type { Block } from "../../memory/block.js";
import { Segment, type SegmentAddress } from "../../memory/segment.js";
import type { Seat } from "../seat.js";
import type { Survey } from "../survey.js";
import type { Crossing } from "./chunks.js";
import { openInlet } from "./inlet.js";

/** Pins a segment until the allocator frees it. */
export function pinSegment({ engine, home }: Seat, segment: Segment): Block {
  return engine.allocator.adopt(segment.pin(engine.driver, home.context));
}

export function pinSegmentOf(seat: Seat, owner: number, address: SegmentAddress): Block {
  return pinSegment(seat, openSegmentOf(owner, address));
}

/** Joining has shown that this rank can open the other's segments, so one that it cannot has gone with its owner. */
function openSegmentOf(owner: number, address: SegmentAddress): Segment {
  try {
    return Segment.open(address);
  } catch (cause) {
    if (!hasCode(cause, "TRANSPORT")) throw cause;
    throw new FerryError("RANK_LOST", `Rank ${owner} has gone, and its shared memory with it.`, { cause });
  }
}

/** On one machine both ranks map and pin the same ring, so nothing has to cross. */
export function sharedMemoryCrossing(seat: Seat, survey: Survey): Crossing {
  const made: Segment[] = [];
  const announced: SegmentAddress[] = [];
  seat.post.on("ring", ({ segment }, from) => {
    announced[from] = segment;
  });
  seat.post.on("ringOpened", (_, from) => made[from].withdraw());
  return {
    takesEarlyBytes: true,
    routeTo: (rank) => ({ kind: "shared-memory", reason: survey.peers[rank].obstacle as string }),
    ringTo(rank, bytes) {
      made[rank] = Segment.create(bytes, survey.spansContainers);
      const ring = pinSegment(seat, made[rank]);
      seat.post.send(rank, "ring", { segment: made[rank].address });
      return ring;
    },
    ringFrom(rank) {
      const address = announced[rank];
      const plainRing = () => {
        const segment = openSegmentOf(rank, address);
        return { host: segment.host, bytes: address.bytes, close: () => segment.close() };
      };
      const ring = openInlet(seat, () => pinSegmentOf(seat, rank, address), plainRing);
      seat.post.send(rank, "ringOpened", {});
      return ring;
    },
    depart() {},
    arrive: (_host, _bytes, _from, arrived) => arrived(),
  };
}
