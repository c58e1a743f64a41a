import {
  arrayAt,
  type Body,
  type Expression,
  type ExpressionOf,
  isBig,
  type Procedure,
  type Statement,
} from "../language/tree.js";
import { mirrors, owned, periodOf, readable, type Slots, type Stretch, unmirrored } from "../slots.js";

const ATOMIC_OPERATORS = { add: "+", sub: "-", and: "&", or: "|", xor: "^" };

/**
 * Writes a kernel as the JavaScript source of `(values) => (begin, end) => void`, which runs the items from `begin`
 * to `end`. The names that it uses from outside are those that image.ts provides.
 */
export class Script {
  /** Made once for a launch, by the expression that computes each. */
  private readonly bound = new Map<string, string>();
  private temporaries = 0;

  constructor(
    private readonly procedure: Procedure,
    private readonly slots: Slots,
  ) {}

  write(axes: number): string {
    const body = this.body(this.procedure.body);
    const loop = this.loop(axes, body);
    const names = [...this.bound.values()].join(", ");
    // As parameters these stay in registers. As captured variables they would be loaded again for every element.
    return `function run(begin, end, ${names}) { ${loop} }
      return (values) => {
        ${[...this.bound].map(([expression, name]) => `const ${name} = ${expression};`).join("\n")}
        return (begin, end) => run(begin, end, ${names});
      };`;
  }

  /** Items are numbered row by row. The inner loop runs along the last axis, as a plain loop would. */
  private loop(axes: number, body: string): string {
    const extent = (axis: number) => this.launchValue(`extent[${axis}]`);
    const firstRow = this.launchValue("plan.firstRow");
    const last = `i${axes - 1}`;
    const line = () => `Math.floor(item / ${extent(axes - 1)})`;
    const outer = [
      () => `let i0 = small(${firstRow} + item);`,
      () => `const i0 = small(${firstRow} + ${line()}); let i1 = small(item % ${extent(1)});`,
      () => `const i0 = small(${firstRow} + Math.floor(${line()} / ${extent(1)})), i1 = small(${line()} % ${extent(1)});
             let i2 = small(item % ${extent(2)});`,
    ][axes - 1]();
    const variables = [
      ...Array.from({ length: this.procedure.locals }, (_, k) => `v${k}`),
      ...Array.from({ length: this.temporaries }, (_, k) => `t${k}`),
    ];
    return `for (let item = begin; item < end; ) {
      ${outer}
      const stop = small(Math.min(${extent(axes - 1)}, ${last} + end - item));
      item += stop - ${last};
      for (; ${last} < stop; ${last}++) { let ${variables.join(", ")}; ${body} }
    }`;
  }

  private body(body: Body): string {
    return body.map((statement) => this.statement(statement)).join("\n");
  }

  private statement(statement: Statement): string {
    switch (statement.kind) {
      case "evaluate":
        return `${this.expression(statement.expression)};`;
      case "if":
        return `if (${this.expression(statement.test)}) { ${this.body(statement.yes)} } else { ${this.body(statement.no)} }`;
      case "block":
        return `b${statement.label}: { ${this.body(statement.body)} }`;
      case "exit":
        return `break b${statement.label};`;
      case "loop":
        return `for (;;) { ${this.body(statement.body)} }`;
    }
  }

  private expression(node: Expression): string {
    const operands = node.operands.map((operand) => this.expression(operand));
    const [a, b, c] = operands;
    switch (node.kind) {
      case "constant":
        if (node.type === "boolean") return String(node.value === 1);
        return `(${Object.is(node.value, -0) ? "-0" : node.value})`;
      case "bigint":
        return `(${node.value}n)`;
      case "index":
        return `i${node.position}`;
      case "extent":
        return this.launchValue(`extent[${node.position}]`);
      case "scalar":
        return this.launchValue(`args[${node.position}]`);
      case "local":
        return `v${node.local}`;
      case "assign":
        return `(v${node.local} = ${a})`;
      case "load":
        return this.load(node, a);
      case "store":
        return this.store(node.array, a, b);
      case "atomic":
        return this.atomic(node, a, b);
      case "operation":
        return this.operation(node, operands);
      case "call":
        return `${node.routine}(${node.operands.map((operand, k) => (operand.type === "number" ? operands[k] : `+${operands[k]}`))})`;
      case "choice":
        return `(${a} ? ${b} : ${c})`;
      case "sequence":
        return `(${operands.join(", ") || 0})`;
    }
  }

  private operation({ operator }: ExpressionOf<"operation">, [a, b]: string[]): string {
    if (operator === "negate") return `(-${a})`;
    if (operator === "!") return `(!${a})`;
    if (operator === "Number" || operator === "BigInt") return `${operator}(${a})`;
    if (operator in Math) return `Math.${operator}(${b === undefined ? a : `${a}, ${b}`})`;
    // The tree compares a boolean with a number only where the source did so loosely.
    return `(${a} ${operator.replace(/^(.)==$/, "$1=")} ${b})`;
  }

  private load(node: ExpressionOf<"load">, index: string): string {
    const [at, stretch] = [this.temporary(), this.stretch(node.array, readable(node.array))];
    const { inside, element } = this.firstPage(stretch, at);
    const slowly = `readSlowly(${node.array}, ${stretch}, ${this.launchValue(periodOf(node.array))}, ${at})`;
    const { dtype } = arrayAt(this.procedure, node.array);
    // The coercion tells the compiler that both arms have the same type, so that it boxes neither.
    const typed = isBig(node.type) ? slowly : /^(Float|Uint32)/.test(dtype.name) ? `+${slowly}` : `${slowly} | 0`;
    return `(${at} = ${index}, ${inside} ? ${element} : ${typed})`;
  }

  private store(array: number, index: string, value: string): string {
    const [at, held] = [this.temporary(), this.temporary()];
    const { inside, element } = this.firstPage(this.stretch(array, unmirrored(array)), at);
    const copies = this.bind(`[${mirrors(array).map((mirror) => this.stretch(array, mirror))}]`);
    const slowly = `writeSlowly(${array}, ${this.stretch(array, owned(array))}, ${copies}, ${at}, ${held})`;
    return `(${at} = ${index}, ${held} = ${value}, ${inside} ? (${element} = ${held}) : ${slowly})`;
  }

  /** A CPU device runs one index at a time, so a load and a store are atomic as they are. */
  private atomic({ array, operator, type }: ExpressionOf<"atomic">, index: string, value: string): string {
    const [at, held, old] = [this.temporary(), this.temporary(), this.temporary()];
    const stretch = this.stretch(array, owned(array));
    const { inside, element } = this.firstPage(stretch, at);
    const next = operator === "exchange" ? held : `${old} ${ATOMIC_OPERATORS[operator]} ${held}`;
    return `(${at} = ${index}, ${held} = ${isBig(type) ? value : `${value} | 0`},
      ${inside} ? (${old} = ${element}, ${element} = ${next})
        : (${old} = ownedElement(${array}, ${stretch}, ${at}), ${stretch}.set(${at}, ${next})),
      ${old})`;
  }

  private firstPage(stretch: string, index: string): { inside: string; element: string } {
    const [page, begin] = [this.bind(`${stretch}.page(0)`), this.bind(`small(${stretch}.begin)`)];
    const end = this.bind(`small(${begin} + ${page}.length)`);
    return {
      inside: `${index} >= ${begin} && ${index} < ${end} && Math.floor(${index}) === ${index}`,
      element: `${page}[${index} - ${begin}]`,
    };
  }

  private stretch(array: number, { origin, begin, count }: Stretch): string {
    const values = [origin, begin, count].map((expression) => this.slot(expression));
    return this.bind(`new HostStretch(parameters[${array}].dtype, ${values})`);
  }

  private launchValue(expression: string): string {
    return this.bind(`small(${this.slot(expression)})`);
  }

  private slot(expression: string): string {
    return `values[${this.slots.take("f64", expression)}]`;
  }

  private bind(expression: string): string {
    if (!this.bound.has(expression)) this.bound.set(expression, `k${this.bound.size}`);
    return this.bound.get(expression) as string;
  }

  private temporary(): string {
    return `t${this.temporaries++}`;
  }
}
