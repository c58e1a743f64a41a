import { PAGE_BYTES } from "../../base/libc.js";
import { clamp, roundUp } from "../../base/numbers.js";
import { KiB, MiB } from "../../base/text.js";
import type { BlockKind, Span } from "../../memory/block.js";
import type { Operation } from "../../schedule/operation.js";
import type { Scheduler } from "../../schedule/scheduler.js";
import { BorrowedBlock } from "./borrowed.js";
import { type Crew, type Errand, USUAL_THREADS } from "./crew.js";
import { FileBlock } from "./file.js";
import { COPY, type Job, READ_FILE, WRITE_FILE } from "./job.js";

/** The CPU reads write-combined memory about a hundred times slower, and a stride must not outlast a slice. */
export const WRITE_COMBINED_STRIDE = 16 * KiB;

/** One chunk of `transfer` that the CPU moves. One end is pinned; the other is pinned, borrowed or a file. */
export class HostCopy implements Errand {
  private endAccess: (() => void) | undefined = undefined;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly transfer: Operation,
    private readonly to: Span,
    private readonly from: Span,
    private readonly onFinish?: () => void,
  ) {}

  get bytes(): number {
    return this.to.bytes;
  }

  get stride(): number {
    return strideFor(this.to, this.from);
  }

  /** Nobody else has an array that is being made for the caller. */
  get borrows(): boolean {
    return !isUntouched(this.to) && this.touches("borrowed");
  }

  get waitsFor(): Errand["waitsFor"] {
    if (this.touches("file")) return "disk";
    return isUntouched(this.to) ? "pages" : undefined;
  }

  /** For a brief copy, on this thread. */
  runNow(crew: Crew): void {
    const { file } = this;
    const wasOpen = file?.isOpen === true;
    crew.runNow(this);
    try {
      file?.rest(this.bytes, wasOpen);
    } catch (error) {
      this.scheduler.fail(this.transfer, error);
    }
  }

  prepare(): Job | undefined {
    const { scheduler, transfer } = this;
    transfer.failure ??= scheduler.lost;
    if (transfer.failure) return undefined;
    try {
      const job = this.job();
      this.endAccess ??= scheduler.driver.inspector?.hostAccess(
        { reads: onlyPinned(this.from), writes: onlyPinned(this.to) },
        transfer.note,
      );
      return job;
    } catch (error) {
      scheduler.fail(transfer, error);
      return undefined;
    }
  }

  finish(result: number): void {
    this.endAccess?.();
    if (result !== 0 && this.file) this.scheduler.fail(this.transfer, this.file.explain(result));
    this.onFinish?.();
  }

  private get file(): FileBlock | undefined {
    const { block } = this.to.block.kind === "file" ? this.to : this.from;
    return block instanceof FileBlock ? block : undefined;
  }

  private touches(kind: BlockKind): boolean {
    return this.to.block.kind === kind || this.from.block.kind === kind;
  }

  private job(): Job {
    const { to, from, bytes } = this;
    if (from.block instanceof FileBlock) {
      return { kind: READ_FILE, to: to.host, from: from.offset, bytes, fd: from.block.open() };
    }
    if (to.block instanceof FileBlock) {
      return { kind: WRITE_FILE, to: to.offset, from: from.host, bytes, fd: to.block.open() };
    }
    if (to.block instanceof BorrowedBlock) to.block.checkAttached();
    if (from.block instanceof BorrowedBlock) from.block.checkAttached();
    return { kind: COPY, to: to.host, from: from.host, bytes, fd: -1 };
  }
}

function strideFor(to: Span, from: Span): number {
  if (from.block.writeCombined) return WRITE_COMBINED_STRIDE;
  // Threads that touch one new huge page together would each clear it. Writers of one file take turns anyway.
  if (isUntouched(to) || to.block.kind === "file") return 2 * MiB;
  return clamp(roundUp(to.bytes / USUAL_THREADS, PAGE_BYTES), 32 * KiB, 256 * KiB);
}

function isUntouched({ block }: Span): boolean {
  return block instanceof BorrowedBlock && block.untouched;
}

function onlyPinned(span: Span): Span[] {
  return span.block.kind === "pinned" ? [span] : [];
}
