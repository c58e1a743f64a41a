import { NO_SPANS, type Span } from "../../memory/block.js";
import { type Operation, type Task, taskOperation } from "../../schedule/operation.js";
import { BRIEF_BYTES, copyCommand, sizedOperation } from "../commands.js";
import { HostCopy } from "../host/host-copy.js";
import { type Carrier, isOutside, type Route } from "../route.js";
import { laneFor } from "./direct.js";

/** A brief copy between a device and a JavaScript array or a file: in one piece, by this thread. */
export const throughPocket: Route = (carrier, to, from) => {
  if (to.bytes > BRIEF_BYTES) return undefined;
  if (isOutside(to)) return download(carrier, to, from);
  return isOutside(from) ? upload(carrier, to, from) : undefined;
};

/** Takes the bytes at once, which it can unless earlier work has yet to write them, or has failed to. */
function upload(carrier: Carrier, to: Span, from: Span): Operation | undefined {
  const { scheduler, pockets, crew } = carrier;
  const pocket = scheduler.isSettled(from, "writes") && pockets.take(to.bytes);
  if (!pocket) return undefined;
  const operation = sizedOperation(copyCommand(to, pocket), "replaces", laneFor(carrier, to, pocket), to.bytes);
  operation.reads = NO_SPANS;
  operation.note = scheduler.note;
  new HostCopy(scheduler, operation, pocket, from).runNow(crew);
  // What follows a failed transfer is held until it has retired, and so need not run at all.
  if (operation.failure) operation.lane = undefined;
  return scheduler.add(pockets.keepFor(operation));
}

function download(carrier: Carrier, to: Span, from: Span): Operation | undefined {
  const { scheduler, pockets } = carrier;
  const pocket = pockets.take(to.bytes);
  if (!pocket) return undefined;
  const filling = sizedOperation(copyCommand(pocket, from), "replaces", laneFor(carrier, pocket, from), to.bytes);
  filling.writes = NO_SPANS;
  const task = new Emptying(carrier, filling, to, pocket);
  const emptying = pockets.keepFor(taskOperation({ reads: NO_SPANS, writes: [to], effect: "replaces" }, task));
  emptying.follow(scheduler.add(filling));
  return scheduler.add(emptying);
}

class Emptying implements Task {
  readonly awaits = "done";

  constructor(
    private readonly carrier: Carrier,
    private readonly filling: Operation,
    private readonly to: Span,
    private readonly pocket: Span,
  ) {}

  start(operation: Operation): void {
    const { scheduler, crew } = this.carrier;
    // The caller's array or file is better left as it was than given bytes that are known to be wrong.
    operation.failure ??= this.filling.failure;
    new HostCopy(scheduler, operation, this.to, this.pocket).runNow(crew);
    scheduler.conclude(operation);
  }
}
