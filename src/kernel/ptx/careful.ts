import type { Facts } from "../analysis/analyze.js";
import { arrayAt, type Expression, type ExpressionOf } from "../language/tree.js";
import { missCode } from "../program.js";
import { owned, periodOf, readable } from "../slots.js";
import { literal, type RegisterType, type Value } from "./assembly.js";
import { Branching, isHarmless } from "./branching.js";
import type { Input } from "./evaluator.js";
import type { Frame, Position } from "./frame.js";

/** Runs one index of any kernel, with all that an access can need: periodic wrap, mirrors, and reporting a miss. */
export class Careful extends Branching {
  private readonly loaded = new Map<Expression, Value>();
  private report: { label: string; access: string; index: string } | undefined;

  /** An index that misses goes on at the label `done`. */
  constructor(
    private readonly frame: Frame,
    facts: Facts,
    private readonly indices: readonly Value[],
    private readonly done: string,
  ) {
    super(frame.asm, facts);
  }

  protected input(node: Input): Value {
    return this.frame.input(node, this.indices);
  }

  protected override effect(node: Expression): void {
    this.loadAhead(node);
    super.effect(node);
  }

  protected override choose(node: Expression, type: RegisterType, arm: (alternative: Expression) => string): string {
    return super.choose(node, type, (alternative) => {
      this.loadAhead(alternative);
      return arm(alternative);
    });
  }

  /**
   * Starts an expression's loads before its arithmetic. ptxas moves nothing across a bounds check, so otherwise each
   * load would wait for the one before. Returns false on reaching something that later loads may not pass.
   */
  private loadAhead(node: Expression): boolean {
    if (this.loaded.has(node)) return true;
    if (node.kind === "choice") return this.loadAhead(node.operands[0]) && node.operands.slice(1).every(isHarmless);
    if (!node.operands.every((operand) => this.loadAhead(operand))) return false;
    if (node.kind === "load") this.loaded.set(node, this.load(node));
    return node.kind !== "assign" && node.kind !== "store" && node.kind !== "atomic";
  }

  protected load(node: ExpressionOf<"load">): Value {
    const early = this.loaded.get(node);
    if (early) return early;
    const { asm, frame } = this;
    const { array } = node;
    const position = frame.position(this.value(node.operands[0], true));
    const { address, inside } = frame.reach(array, position, readable(array), periodOf(array));
    asm.emit(
      `@!${inside} bra`,
      asm.outOfLine(() => this.miss(array, false, position)),
    );
    return frame.load(array, address);
  }

  protected store(node: ExpressionOf<"store">): void {
    const { frame } = this;
    const { array } = node;
    const { position, address, element } = this.checkedWrite(node);
    frame.store(array, address, element);
    for (const copy of frame.copies(array, position)) frame.store(array, copy.address, element, copy.inside);
  }

  protected atomic(node: ExpressionOf<"atomic">): Value {
    const { asm } = this;
    const { dtype } = arrayAt(this.frame.procedure, node.array);
    const type = dtype.BYTES_PER_ELEMENT === 8 ? "s64" : "s32";
    const { address, element } = this.checkedWrite(node);
    const operand = node.operator === "sub" ? asm.compute(type, "neg", element).register : element;
    const opcode = { add: "add.u", sub: "add.u", and: "and.b", or: "or.b", xor: "xor.b", exchange: "exch.b" }[
      node.operator
    ];
    const register = asm.make(type, `atom.global.${opcode}${type.slice(1)}`, `[${address}]`, operand);
    return dtype === Uint32Array
      ? { type: "s64", register: asm.make("s64", "cvt.u64.u32", register) }
      : { type, register };
  }

  /** As in JavaScript, the index is evaluated first, then the value, and only then does the index matter. */
  private checkedWrite({ array, operands: [index, value] }: ExpressionOf<"store" | "atomic">) {
    const { asm, frame } = this;
    const position = frame.position(this.value(index, true));
    const element = frame.element(array, value, this);
    const outside = asm.outOfLine(() => this.miss(array, true, position));
    const { address, inside } = frame.reach(array, position, owned(array));
    asm.emit(`@!${inside} bra`, outside);
    return { position, element, address };
  }

  private miss(array: number, writing: boolean, { given }: Position): void {
    const { asm } = this;
    this.report ??= this.writeReport();
    asm.emit("mov.f64", this.report.access, literal("f64", missCode(0, array, writing)));
    asm.emit("mov.f64", this.report.index, asm.convert(given, "f64"));
    asm.emit("bra", this.report.label);
  }

  private writeReport() {
    const { asm, frame } = this;
    const [access, index] = [asm.register("f64"), asm.register("f64")];
    const label = asm.outOfLine(() => {
      const tag = asm.convert(frame.parameter("i32", "plan.tag"), "f64");
      const code = asm.compute(
        "f64",
        "fma.rn",
        tag,
        literal("f64", missCode(1, 0, false) - missCode(0, 0, false)),
        access,
      );
      const record = asm.compute("s64", "ld.global", `[${frame.parameter("i64", "plan.faultCell").register}]`);
      asm.emit("st.global.v2.f64", `[${record.register}]`, `{${code.register}, ${index}}`);
      asm.emit("bra", this.done);
    });
    return { label, access, index };
  }
}
