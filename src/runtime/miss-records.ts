import type { FerryError } from "../base/errors.js";
import { bufferAt } from "../base/native.js";
import { decodeMiss, type Miss } from "../kernel/program.js";
import type { Allocator } from "../memory/allocator.js";
import type { Span } from "../memory/block.js";
import type { Verdict } from "../schedule/operation.js";

/** A record is four doubles' worth: the cell that points to a report, padding, and the report's code and index. */
const RECORD_BYTES = 32;
const REPORT_OFFSET = 16;
const RECORDS_PER_PAGE = 1024;

export interface MissExplainer {
  explain(miss: Miss): FerryError;
}

/** Where kernels report an access that was out of bounds: pinned memory, so that looking costs no copy. */
export class MissRecord implements Verdict {
  private explainer: MissExplainer | undefined = undefined;
  private users = 0;
  private failure: FerryError | undefined = undefined;

  constructor(
    private readonly free: MissRecord[],
    /** A launch is given this, and reports to wherever it points: at first, to this record's own report. */
    readonly cell: Span,
    private readonly view: DataView,
  ) {
    this.pointAt(this);
  }

  get reportAddress(): number {
    return this.cell.address + REPORT_OFFSET;
  }

  /** Only while no launch that uses the cell is in flight. */
  pointAt(record: MissRecord): void {
    this.view.setBigUint64(this.cell.offset, BigInt(record.reportAddress), true);
  }

  /** Each use ends with one call of `check`, and the last frees the record. */
  use(explainer: MissExplainer | undefined): this {
    this.explainer = explainer;
    this.users++;
    return this;
  }

  check(): FerryError | undefined {
    const at = this.cell.offset + REPORT_OFFSET;
    const code = this.view.getFloat64(at, true);
    if (code !== 0) this.failure ??= this.explainer?.explain(decodeMiss(code, this.view.getFloat64(at + 8, true)));
    const { failure } = this;
    if (--this.users > 0) return failure;
    if (code !== 0) this.view.setFloat64(at, 0, true);
    this.explainer = undefined;
    this.failure = undefined;
    this.free.push(this);
    return failure;
  }
}

export class MissRecords {
  private readonly free: MissRecord[] = [];

  constructor(private readonly allocator: Allocator) {}

  take(explainer: MissExplainer | undefined): MissRecord {
    if (this.free.length === 0) this.addPage();
    return (this.free.pop() as MissRecord).use(explainer);
  }

  private addPage(): void {
    const page = this.allocator.reservePinned(RECORDS_PER_PAGE * RECORD_BYTES, false);
    const memory = bufferAt(page.host, page.bytes);
    new Uint8Array(memory).fill(0);
    const view = new DataView(memory);
    for (let offset = 0; offset < page.bytes; offset += RECORD_BYTES) {
      this.free.push(new MissRecord(this.free, page.span(offset, 8), view));
    }
  }
}
