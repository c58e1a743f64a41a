import type { Span } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import type { Lane } from "../../schedule/lane.js";
import { copyCommand, sizedOperation } from "../commands.js";
import type { Carrier, Route } from "../route.js";

/** One device reaches both ends: a single driver copy. */
export const direct: Route = {
  connects({ links }, to, from) {
    const [target, source] = [to.place, from.place];
    return !target || !source || links.between(source, target).kind !== "staged";
  },

  queue(carrier, to, from) {
    return carrier.scheduler.add(sizedOperation(copyCommand(to, from), "copies", laneFor(carrier, to, from), to.bytes));
  },
};

/** Between devices the sender does the copying, which is the direction that was probed. */
export function laneFor({ scheduler }: Carrier, to: Span, from: Span): Lane {
  const [target, source] = [to.place, from.place];
  if (!source) return scheduler.lanes.of(target as Place, "in");
  return scheduler.lanes.of(source, source === target ? "local" : "out");
}
