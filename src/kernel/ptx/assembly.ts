import { INT32, isIntegerIn, type Range, SAFE_INTEGERS } from "../analysis/range.js";

/** The register types that hold numbers, as PTX spells them. */
export type Held = "s32" | "s64" | "f32" | "f64";
export type RegisterType = Held | "pred";
/** 16-bit registers only feed conversions. */
export type Declared = RegisterType | "b16";

/** A register that holds a number exactly. */
export interface Value {
  readonly type: Held;
  readonly register: string;
}

const PREFIXES: Record<Declared, string> = { pred: "%p", s32: "%r", s64: "%rd", f32: "%f", f64: "%fd", b16: "%h" };

export function isInteger(type: Held): boolean {
  return type[0] === "s";
}

/** The cheapest type for every value of `range`. With `anyZero`, -0 may be taken for 0. */
export function typeFor(range: Range, anyZero: boolean): Held {
  if ((anyZero || !range.negativeZero) && isIntegerIn(range, SAFE_INTEGERS)) {
    return isIntegerIn(range, INT32) ? "s32" : "s64";
  }
  return range.single ? "f32" : "f64";
}

export function literal(type: Held, value: number): string {
  if (isInteger(type)) return String(value);
  const bytes = Buffer.alloc(type === "f32" ? 4 : 8);
  if (type === "f32") bytes.writeFloatBE(value);
  else bytes.writeDoubleBE(value);
  return `${type === "f32" ? "0f" : "0d"}${bytes.toString("hex").toUpperCase()}`;
}

function conversion(to: Held, from: Held): string {
  if (isInteger(to)) return isInteger(from) ? `cvt.${to}.${from}` : `cvt.rzi.${to}.${from}`;
  return from === "f32" ? "cvt.f64.f32" : `cvt.rn.${to}.${from}`;
}

/** The instructions of one PTX function. */
export class Assembly {
  /** The functions that it calls. */
  readonly callees = new Set<string>();
  private readonly counts: Record<Declared, number> = { pred: 0, s32: 0, s64: 0, f32: 0, f64: 0, b16: 0 };
  private readonly rare: string[] = [];
  private lines: string[] = [];
  private labels = 0;

  register(type: Declared): string {
    return `${PREFIXES[type]}${this.counts[type]++}`;
  }

  emit(opcode: string, ...operands: (string | number)[]): void {
    this.lines.push(`  ${opcode} ${operands.join(", ")};`);
  }

  /** An instruction with a new register for its result, which it returns. */
  make(type: Declared, opcode: string, ...operands: (string | number)[]): string {
    const result = this.register(type);
    this.emit(opcode, result, ...operands);
    return result;
  }

  /** `opcode.type`, with a result of that type. */
  compute(type: Held, opcode: string, ...operands: (string | number)[]): Value {
    return { type, register: this.make(type, `${opcode}.${type}`, ...operands) };
  }

  compare(comparison: string, type: string, a: string, b: string | number): string {
    return this.make("pred", `setp.${comparison}.${type}`, a, b);
  }

  logic(opcode: "and" | "or" | "not" | "mov", ...operands: (string | number)[]): string {
    return this.make("pred", `${opcode}.pred`, ...operands);
  }

  /** Exact when `type` can hold the value. Otherwise it rounds to a float, or keeps the low bits of an integer. */
  convert(value: Value, type: Held): string {
    return value.type === type ? value.register : this.make(type, conversion(type, value.type), value.register);
  }

  call(name: string, operands: string[]): Value {
    this.callees.add(name);
    const register = this.register("f64");
    this.emit("call", `(${register})`, `gpuferry_${name}`, `(${operands.join(", ")})`);
    return { type: "f64", register };
  }

  label(): string {
    return `L${this.labels++}`;
  }

  place(label: string): void {
    this.lines.push(`${label}:`);
  }

  /** Puts what `write` emits after the function's end, out of the usual path's way. Returns its label. */
  outOfLine(write: () => void): string {
    const [usual, label] = [this.lines, this.label()];
    this.lines = [];
    this.place(label);
    write();
    this.rare.push(...this.lines);
    this.lines = usual;
    return label;
  }

  text(header: string): string {
    const declarations = Object.entries(this.counts)
      .filter(([, count]) => count > 0)
      .map(([type, count]) => `  .reg .${type} ${PREFIXES[type as Declared]}<${count}>;`);
    return [header, "{", ...declarations, ...this.lines, "  ret;", ...this.rare, "}"].join("\n");
  }
}
