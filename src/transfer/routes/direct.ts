import type { Span } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import type { Lane } from "../../schedule/lane.js";
import type { Operation } from "../../schedule/operation.js";
import { copyCommand, copyCommands, sizedOperation } from "../commands.js";
import type { Carrier, Route } from "../route.js";

/** One device reaches both ends: a single driver copy. */
export const direct: Route = (carrier, to, from) => {
  const { scheduler, links } = carrier;
  if (links.forCopy(to, from)?.kind === "staged") return undefined;
  const lane = laneFor(carrier, to, from);
  return scheduler.draft
    ? recordCopy(carrier, lane, to, from)
    : scheduler.add(sizedOperation(copyCommand(to, from), "copies", lane, to.bytes));
};

/** Between devices the sender does the copying, which is the direction that was probed. */
export function laneFor({ scheduler }: Carrier, to: Span, from: Span): Lane {
  const [target, source] = [to.place, from.place];
  if (!source) return scheduler.lanes.of(target as Place, "in");
  return scheduler.lanes.of(source, source === target ? "local" : "out");
}

export function recordCopy({ scheduler }: Carrier, lane: Lane, to: Span, from: Span): Operation {
  const pieces = copyCommands(to, from).map((command) =>
    scheduler.add(sizedOperation(command, "copies", lane, to.bytes)),
  );
  return pieces[pieces.length - 1];
}
