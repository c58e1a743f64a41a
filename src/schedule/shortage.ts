import { hasCode } from "../base/errors.js";
import type { Fifo } from "../base/fifo.js";
import { NO_SPANS } from "../memory/block.js";
import { Operation } from "./operation.js";

/** The driver needs device memory of its own to load a kernel or build a graph, and the cache may be holding it. */
export class Shortage {
  /** Frees whatever memory no array and no unfinished work needs. */
  reclaim: () => void = () => {};
  private readonly retried = new WeakSet<Operation>();

  /** Whether the operation is to be submitted a second time. A step is not, since its task relies on its order. */
  spares(operation: Operation, error: unknown): boolean {
    if (!hasCode(error, "OUT_OF_DEVICE_MEMORY") || operation.parent || this.retried.has(operation)) return false;
    this.retried.add(operation);
    return true;
  }

  /** An operation that reclaims memory once all that is on the devices is done. Held work may need the one spared. */
  relief(inFlight: readonly Fifo<Operation>[]): Operation {
    const relief = new Operation(NO_SPANS, NO_SPANS, "none");
    relief.after = inFlight.flatMap((lane) => (lane.length > 0 ? lane.at(lane.length - 1) : []));
    relief.onRetire = this.reclaim;
    return relief;
  }
}
