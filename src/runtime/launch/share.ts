import { FerryError } from "../../base/errors.js";
import { show } from "../../base/text.js";
import type { Dimensions, Gpu, Launch } from "../../driver/command.js";
import type { Backend } from "../../driver/driver.js";
import { type ArrayWindow, type LaunchPlan, type Miss, withFaultCell } from "../../kernel/program.js";
import { NO_SPANS, type Span } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import type { Lane } from "../../schedule/lane.js";
import type { SpanCommand } from "../../schedule/operation.js";
import type { MissExplainer, MissRecord } from "../miss-records.js";
import type { Reach, Slice } from "../slice.js";
import type { Layout } from "../storage.js";
import type { Arguments, Call } from "./call.js";

/** Some rows of a launch on one device, built up argument by argument. */
export class Share implements LaunchPlan, MissExplainer {
  readonly gpu: Gpu;
  readonly extent: readonly number[];
  readonly block: Dimensions | undefined;
  readonly sharedMemory: number | undefined;
  readonly args: (ArrayWindow | number)[];
  reads: readonly Span[] = NO_SPANS;
  writes: readonly Span[] = NO_SPANS;
  faultCell = 0;
  tag = 0;
  /** Its device's, for kernels. */
  lane: Lane | undefined = undefined;
  private added = 0;
  private bound: Launch | undefined = undefined;

  constructor(
    readonly call: Call,
    readonly backend: Backend,
    readonly place: Place,
    readonly firstRow: number,
    readonly endRow: number,
  ) {
    this.gpu = place.gpu;
    this.extent = call.extent;
    this.block = call.block;
    this.sharedMemory = call.sharedMemory;
    this.args = new Array(call.values.length);
  }

  get size(): number {
    return (this.call.size / this.call.extent[0]) * (this.endRow - this.firstRow);
  }

  addScalar(value: number): void {
    this.args[this.added++] = value;
  }

  addArray({ own, readable }: Reach, window: ArrayWindow): void {
    const { kind } = this.call.program.parameters[this.added];
    this.args[this.added++] = window;
    if (readable && kind !== "writes") this.reads = append(this.reads, readable);
    if (own && kind !== "reads") this.addWrite(own);
  }

  addWrite(span: Span): void {
    this.writes = append(this.writes, span);
  }

  /** Of a call that repeats its own. */
  takeScalars(args: Arguments): void {
    const { parameters } = this.call.program;
    for (let index = 0; index < parameters.length; index++) {
      const parameter = parameters[index];
      if (parameter.kind !== "scalar") continue;
      const value = parameter.check(args[parameter.name]);
      if (Object.is(value, this.args[index])) continue;
      this.args[index] = value;
      this.bound = undefined;
    }
  }

  bind(record: MissRecord | undefined, tag: number): SpanCommand<Launch> {
    if (this.bound)
      return (record ? withFaultCell(this.bound, record.cell.address) : this.bound) as SpanCommand<Launch>;
    this.faultCell = record ? record.cell.address : 0;
    this.tag = tag;
    this.bound = this.call.program.bind(this);
    return this.bound as SpanCommand<Launch>;
  }

  explain({ parameter, writing, index }: Miss): FerryError {
    const { program, values } = this.call;
    const array = values[parameter] as Slice;
    const access = `${program.name} ${writing ? "wrote" : "read"} ${program.parameters[parameter].name}[${show(index)}]`;
    const remedy = this.adviseOnRows(array, this.args[parameter] as ArrayWindow, writing, index);
    return new FerryError(
      "OUT_OF_BOUNDS",
      `${access} on ${this.place}, ${remedy ?? `which is outside the ${array.length} elements of (${array}).`}`,
    );
  }

  /** For an element that exists, but not on this device. */
  private adviseOnRows(array: Slice, window: ArrayWindow, writing: boolean, index: number): string | undefined {
    const exists = Number.isInteger(index) && (window.period > 0 || (index >= 0 && index < array.length));
    if (!array.isSharded || !exists) return undefined;
    const { rowBytes, halo } = array.storage.layout as Layout;
    const rowLength = rowBytes / array.dtype.BYTES_PER_ELEMENT;
    const { ownBegin, ownEnd, period } = window;
    if (ownBegin === ownEnd) return `which holds none of (${array}). Split it as the written arrays are split.`;
    const rowsAway = (at: number): number => Math.ceil(Math.max(ownBegin - at, at - ownEnd + 1, 0) / rowLength);
    const needed = Math.min(rowsAway(index), rowsAway(index - period), rowsAway(index + period));
    const rows = `whose own elements of (${array}) are ${ownBegin} to ${ownEnd - 1}`;
    return writing
      ? `${rows}. A device may write only its own rows, whatever the halo. Have each index write its own element, ` +
          `and read from its neighbours with a halo of ${Math.max(needed, 1)}.`
      : `${rows}, with a halo of ${halo}. A halo of ${needed} would reach it.`;
  }
}

/** Spreading an empty array is slow, and most launches have one span of each kind. */
function append(spans: readonly Span[], span: Span): Span[] {
  return spans.length === 0 ? [span] : [...spans, span];
}
