import { FerryError } from "../base/errors.js";
import { NO_SPANS, type Span } from "../memory/block.js";
import { Operation, taskOperation } from "../schedule/operation.js";
import type { BorrowedBlock } from "./host/borrowed.js";
import type { Carrier } from "./route.js";

/** For the checker: notices when the caller changes a JavaScript array that a call has borrowed. */
export class BorrowGuard {
  private readonly block: BorrowedBlock;
  private digest: string | undefined = undefined;

  /** Takes a digest as soon as earlier calls have stopped writing the bytes. */
  constructor(
    private readonly carrier: Carrier,
    private readonly span: Span,
  ) {
    this.block = span.block as BorrowedBlock;
    const start = (operation: Operation): void => {
      if (this.block.isAttached) this.digest = this.block.fingerprint(span);
      carrier.scheduler.conclude(operation);
    };
    carrier.scheduler.add(
      taskOperation({ reads: NO_SPANS, writes: [span], effect: "none" }, { awaits: "done", start }),
    );
  }

  /** Compares once the work on `spans` is done. It goes by way of a stream, so that the caller's code runs first. */
  checkAfter(spans: readonly Span[]): Operation {
    const { scheduler, places } = this.carrier;
    const { site } = scheduler.note ?? {};
    const operation = new Operation(spans, [this.span], "none");
    operation.lane = scheduler.lanes.of(spans[0].place ?? places.handy, "probe");
    operation.verdict = {
      check: () => {
        const { block, digest } = this;
        if (digest === undefined || !block.isAttached || block.fingerprint(this.span) === digest) return undefined;
        const problem = `The JavaScript array given to the call at ${site} was changed before the call settled.`;
        return new FerryError("BORROW_CHANGED", `${problem} Await the call first, or pass a copy.`);
      },
    };
    return scheduler.add(operation);
  }
}
