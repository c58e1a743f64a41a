import { Assembly, type Declared } from "./assembly.js";

interface Instruction {
  readonly opcode: string;
  readonly operands: (string | number)[];
  readonly sources: string[];
  /** How many loads, one after another, it has to wait for. */
  readonly stage: number;
}

const isLoad = ({ opcode }: Instruction) => opcode.includes("ld.global");

/**
 * Collects instructions that only compute, each into a register of its own, and makes equal ones one. It emits them
 * in stages: the checks that need no load, every load that is then ready, the checks that need those, and so on.
 */
export class Stages extends Assembly {
  private readonly pending = new Map<string, Instruction>();
  private readonly results = new Map<string, string>();
  private readonly conditions = new Set<string>();

  constructor(private readonly target: Assembly) {
    super();
  }

  override register(type: Declared): string {
    return this.target.register(type);
  }

  override make(type: Declared, opcode: string, ...operands: (string | number)[]): string {
    const key = `${opcode} ${operands}`;
    const sources = key.match(/%\w+/g) ?? [];
    const known = opcode === `mov.${type}` ? (sources[0] ?? this.results.get(key)) : this.results.get(key);
    if (known) return known;
    const result = this.register(type);
    const stage = Math.max(0, ...sources.map((source) => this.readyAt(source)));
    this.pending.set(result, { opcode, operands, sources, stage });
    this.results.set(key, result);
    return result;
  }

  /** No load of its stage, or of a later one, starts unless this predicate holds. */
  require(condition: string): void {
    this.conditions.add(condition);
  }

  /** Emits it all, with a jump to `otherwise` wherever a condition fails. */
  flush(otherwise: string): void {
    const { target } = this;
    const conditions = [...this.conditions].map((condition) => ({ condition, stage: this.readyAt(condition) }));
    const loads = [...this.pending].filter(([, instruction]) => isLoad(instruction));
    for (let stage = 0; conditions.some((later) => later.stage >= stage); stage++) {
      const due = conditions.filter((check) => check.stage === stage).map(({ condition }) => this.supply(condition));
      if (due.length > 0) target.emit(`@!${due.reduce((a, b) => target.logic("and", a, b))} bra`, otherwise);
      for (const [register, load] of loads) if (load.stage === stage) this.supply(register);
    }
    for (const register of this.pending.keys()) this.supply(register);
  }

  private readyAt(register: string): number {
    const instruction = this.pending.get(register);
    return instruction ? instruction.stage + (isLoad(instruction) ? 1 : 0) : 0;
  }

  /** Emitting each instruction only when it is needed keeps few registers alive. */
  private supply(register: string): string {
    const instruction = this.pending.get(register);
    if (!instruction) return register;
    this.pending.delete(register);
    for (const source of instruction.sources) this.supply(source);
    this.target.emit(instruction.opcode, register, ...instruction.operands);
    return register;
  }
}
