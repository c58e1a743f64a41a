import type { ParameterType } from "../../driver/command.js";
import { arrayAt, type Expression, elementType, isBig, type Procedure } from "../language/tree.js";
import type { ScalarParameter } from "../program.js";
import type { Slots, Stretch } from "../slots.js";
import { type Assembly, type Held, isInteger, type Value } from "./assembly.js";
import type { Evaluator, Input } from "./evaluator.js";
import { toClampedByte } from "./numbers.js";

/** The kind of launch that some PTX is for. */
export interface Form {
  readonly axes: number;
  /** Some array is a shard: it starts past element 0, is periodic or has mirrors. */
  readonly windowed: boolean;
  /** The number of items, or some bound, needs more than 31 bits. */
  readonly wide: boolean;
  /** How many indices a thread runs. */
  readonly lanes: number;
}

/** An array index, as an integer. */
export interface Position {
  readonly index: Value;
  /** As the kernel computed it. */
  readonly given: Value;
  /** Where that may have a fraction or be NaN, a predicate for its having neither. */
  readonly whole: string | undefined;
}

const HELD: Record<ParameterType, Held> = { i32: "s32", u32: "s64", i64: "s64", u64: "s64", f32: "f32", f64: "f64" };

/** What a kernel's code takes from its launch: indices, scalars, and the elements of its arrays. */
export class Frame {
  constructor(
    readonly asm: Assembly,
    readonly procedure: Procedure,
    readonly form: Form,
    private readonly slots: Slots,
  ) {}

  parameter(type: ParameterType, expression: string): Value {
    const place = `[p${this.slots.take(type, expression)}]`;
    return { type: HELD[type], register: this.asm.make(HELD[type], `ld.param.${type.replace("i", "s")}`, place) };
  }

  /** An integer that is as wide as the form. */
  size(expression: string): Value {
    return this.parameter(this.form.wide ? "i64" : "i32", expression);
  }

  /** An index, an extent or a scalar. */
  input({ kind, position }: Input, indices: readonly Value[]): Value {
    if (kind === "index") return indices[position];
    if (kind === "extent") return this.size(`extent[${position}]`);
    return this.parameter((this.procedure.parameters[position] as ScalarParameter).type, `args[${position}]`);
  }

  position(given: Value): Position {
    if (isInteger(given.type)) return { index: given, given, whole: undefined };
    const index: Value = { type: "s64", register: this.asm.convert(given, "s64") };
    return {
      index,
      given,
      whole: this.asm.compare("eq", given.type, this.asm.convert(index, given.type), given.register),
    };
  }

  /** A predicate. One unsigned comparison checks both ends. */
  inside({ index, whole }: Position, stretch: Stretch): string {
    const { asm } = this;
    const type = this.form.wide ? "s64" : index.type;
    const bound = (expression: string) => asm.convert(this.size(expression), type);
    const at = asm.convert(index, type);
    const offset = this.form.windowed ? asm.compute(type, "sub", at, bound(stretch.begin)).register : at;
    const within = asm.compare("lt", type.replace("s", "u"), offset, bound(stretch.count));
    return whole ? asm.logic("and", within, whole) : within;
  }

  address(array: number, { index }: Position, stretch: Stretch): string {
    const bytes = arrayAt(this.procedure, array).dtype.BYTES_PER_ELEMENT;
    const opcode = index.type === "s32" ? "mad.wide.s32" : "mad.lo.s64";
    return this.asm.make("s64", opcode, index.register, bytes, this.parameter("i64", stretch.origin).register);
  }

  /** `guard` is "" or a predicate such as "@%p1 ". Nothing writes a `reads` array while the kernel runs. */
  load(array: number, address: string, guard: string): Value {
    const { kind, dtype } = arrayAt(this.procedure, array);
    const stored = this.storedType(array);
    const type =
      stored[0] === "f" ? (stored as Held) : stored === "u32" || dtype.BYTES_PER_ELEMENT === 8 ? "s64" : "s32";
    const opcode = `${guard}ld.global${kind === "reads" ? ".nc" : ""}.${stored}`;
    return { type, register: this.asm.make(type, opcode, `[${address}]`) };
  }

  /** A register with what the array would keep of `value`. */
  element(array: number, value: Expression, evaluator: Evaluator): string {
    const { dtype } = arrayAt(this.procedure, array);
    if (dtype === Float32Array) return evaluator.rounded(value);
    if (dtype === Float64Array) return evaluator.held(value, "f64");
    if (dtype === Uint8ClampedArray) return toClampedByte(this.asm, evaluator.value(value, true));
    return isBig(elementType(dtype)) ? evaluator.held(value, "s64") : evaluator.bits(value);
  }

  store(array: number, address: string, element: string, guard: string): void {
    this.asm.emit(`${guard}st.global.${this.storedType(array)}`, `[${address}]`, element);
  }

  private storedType(array: number): string {
    const { name, BYTES_PER_ELEMENT: bytes } = arrayAt(this.procedure, array).dtype;
    return `${name.startsWith("Float") ? "f" : name.includes("Int") ? "s" : "u"}${8 * bytes}`;
  }
}
