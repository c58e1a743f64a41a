import { libc } from "../base/libc.js";
import { addressOf } from "../base/native.js";
import { NO_SPANS, type Span } from "../memory/block.js";
import { History } from "../memory/history.js";
import { Operation, taskOperation } from "../schedule/operation.js";
import { BorrowGuard } from "./borrow-guard.js";
import { BRIEF_BYTES } from "./commands.js";
import { BorrowedBlock } from "./host/borrowed.js";
import type { Errand } from "./host/crew.js";
import { FileBlock, FileHistories } from "./host/file.js";
import { RENAME } from "./host/job.js";
import type { Transfers } from "./transfers.js";

export type Direction = "in" | "out";

/** Queues copies between spans, taken as one run of bytes, and a JavaScript array or a file. */
export class Outside {
  readonly files = new FileHistories();
  private readonly borrowedHistory = new History();

  constructor(
    private readonly transfers: Transfers,
    private readonly check: boolean,
  ) {}

  memory(direction: Direction, spans: readonly Span[], view: ArrayBufferView, untouched: boolean): Operation[] {
    if (spans.length === 1 && this.copyAtOnce(direction, spans[0], view)) return [];
    const { all } = new BorrowedBlock(view, this.borrowedHistory, untouched);
    const guard = this.check && !untouched && all.bytes > 0 && new BorrowGuard(this.transfers, all);
    const earlyCheck = guard && direction === "out" ? [guard.checkAfter(spans)] : [];
    const pieces = this.copyAlong(direction, spans, all);
    if (pieces.length > 0) pieces[0].life = all.block.life;
    this.transfers.scheduler.weigh(pieces.at(-1), all.bytes);
    return guard && direction === "in" ? [...pieces, guard.checkAfter(spans)] : earlyCheck.concat(pieces);
  }

  /** Going out with no offset, it replaces the file: whole, or not at all. */
  file(direction: Direction, spans: readonly Span[], name: string, offset: number | undefined): Operation[] {
    const { scheduler } = this.transfers;
    const bytes = spans.reduce((total, span) => total + span.bytes, 0);
    const mode = direction === "in" ? "read" : offset === undefined ? "replace" : "patch";
    const known = this.files.enter(name);
    const { path, history } = known;
    const begin = offset ?? 0;
    const life = { lastSerial: Infinity };
    const file = new FileBlock(name, path, mode, begin + bytes, mode === "replace" ? new History() : history, life);
    const whole = new FileBlock(name, path, mode, 0, history, life).span();
    const range = file.rangeFrom(begin);
    // Whether a range exists can depend on a write to another one.
    if (mode === "read" && known.patched && bytes > 0) scheduler.add(new Operation([whole], [range], "none"));
    known.patched ||= mode === "patch";
    const pieces = this.copyAlong(direction, spans, range);

    const start = (operation: Operation): void => {
      operation.failure ??= pieces.find((piece) => piece.failure)?.failure;
      this.finishFile(operation, file, bytes, () => {
        scheduler.conclude(operation);
        // Calls that are made before the caller hears of this one must still find its scars.
        queueMicrotask(() => this.files.leave(known));
      });
    };
    // A call with no bytes has only its last operation to keep its place.
    const touchesAll = mode === "replace" || bytes === 0;
    const reads = mode === "read" && touchesAll ? [whole] : NO_SPANS;
    const writes = mode !== "read" && touchesAll ? [whole] : NO_SPANS;
    const last = taskOperation({ reads, writes, effect: "replaces" }, { awaits: "done", start });
    last.life = life;
    for (const piece of pieces) last.follow(piece);
    return [...pieces, scheduler.add(last)];
  }

  /** With nothing queued and nothing failed, a short copy on the host has nothing to be ordered against. */
  private copyAtOnce(direction: Direction, span: Span, view: ArrayBufferView): boolean {
    const { scheduler } = this.transfers;
    if (span.place || span.bytes > BRIEF_BYTES || span.block.writeCombined) return false;
    if (scheduler.pending > 0 || scheduler.spread.active || scheduler.driver.inspector) return false;
    if (direction === "in") libc().memmove(span.host, addressOf(view), span.bytes);
    else libc().memmove(addressOf(view), span.host, span.bytes);
    this.transfers.count(span, span, span.bytes);
    return true;
  }

  private copyAlong(direction: Direction, spans: readonly Span[], outside: Span): Operation[] {
    let offset = 0;
    return spans.map((span) => {
      const part = outside.slice(offset, span.bytes);
      offset += span.bytes;
      return direction === "in" ? this.transfers.copy(span, part) : this.transfers.copy(part, span);
    });
  }

  private finishFile(operation: Operation, file: FileBlock, bytes: number, conclude: () => void): void {
    const { scheduler, crew } = this.transfers;
    try {
      if (!operation.failure && bytes === 0) file.open();
      file.close();
    } catch (error) {
      scheduler.fail(operation, error);
    }
    const { temporary } = file;
    if (temporary === undefined) {
      conclude();
      return;
    }
    const [to, from] = [file.path, temporary].map((path) => Buffer.from(`${path}\0`));
    // A rename frees the old file and may flush the new one, which takes long when they are large.
    const rename: Errand = {
      bytes,
      stride: 1,
      borrows: false,
      waitsFor: "disk",
      prepare: () =>
        operation.failure ? undefined : { kind: RENAME, to: addressOf(to), from: addressOf(from), bytes: 0, fd: -1 },
      finish: (result) => {
        if (result !== 0) scheduler.fail(operation, file.explain(result));
        if (operation.failure) file.discard();
        conclude();
      },
    };
    if (bytes <= BRIEF_BYTES) crew.runNow(rename);
    else crew.post(rename);
  }
}
