import { type AnyNode, type Function as FunctionNode, parseExpressionAt } from "acorn";
import { FerryError } from "../../base/errors.js";
import type { Site } from "./tree.js";

const MAX_CHARACTERS = 100_000;
const MAX_DEPTH = 250;
const EXCERPT_MARGIN = 50;

export function childrenOf(node: AnyNode): AnyNode[] {
  return Object.values(node)
    .flat()
    .filter((child) => typeof child?.type === "string");
}

const isStackOverflow = (error: unknown) => /stack/i.test(String(error));

function parseFunction(text: string): AnyNode {
  const options = { ecmaVersion: "latest" } as const;
  try {
    const node = parseExpressionAt(text, 0, options);
    if (node.end === text.length) return node;
  } catch (error) {
    if (isStackOverflow(error)) throw error;
  }
  // A method, `name(args) { ... }`, is not an expression by itself.
  return parseExpressionAt(`function ${text}`, 0, options);
}

/** A function's source text, parsed. It words every refusal. */
export class Source {
  readonly root: FunctionNode;
  private readonly text: string;

  constructor(
    private readonly name: string,
    fn: (...args: never[]) => unknown,
  ) {
    this.text = Function.prototype.toString.call(fn);
    if (this.text.length > MAX_CHARACTERS) {
      this.refuse(undefined, `Its source is longer than ${MAX_CHARACTERS} characters. Use loops, or split it in two.`);
    }
    const root = this.parse();
    if (root.end > this.text.length) this.text = `function ${this.text}`;
    if (root.type !== "ArrowFunctionExpression" && root.type !== "FunctionExpression") {
      this.refuse(root, "This is not a plain function. Write (args, index, extent) => { ... }.");
    }
    if (root.async || root.generator) this.refuse(root, "A kernel cannot wait or yield. Write a plain function.");
    this.checkDepth(root, 0);
    this.root = root;
  }

  /** `problem` says what is wrong, and then what to write instead. */
  refuse(site: Site | undefined, problem: string): never {
    throw new FerryError("KERNEL_LANGUAGE", `Cannot compile ${this.name}. ${problem}${site ? this.excerpt(site) : ""}`);
  }

  private parse(): AnyNode {
    try {
      return parseFunction(this.text);
    } catch (error) {
      if (isStackOverflow(error)) this.refuseDepth(undefined);
      return this.refuse(
        { start: 0, end: this.text.length },
        "Its source cannot be read. Pass an arrow function or a function expression, not a bound or built-in one.",
      );
    }
  }

  private checkDepth(node: AnyNode, depth: number): void {
    if (depth > MAX_DEPTH) this.refuseDepth(node);
    for (const child of childrenOf(node)) this.checkDepth(child, depth + 1);
  }

  private refuseDepth(site: Site | undefined): never {
    this.refuse(site, `It nests more than ${MAX_DEPTH} levels deep. Keep partial results in variables.`);
  }

  /** The site's first line, underlined. Minified source is all one line, so only its neighbourhood is shown. */
  private excerpt({ start, end }: Site): string {
    const before = this.text.slice(Math.max(0, start - EXCERPT_MARGIN), start).replace(/^.*[\r\n]/s, "");
    const rest = this.text
      .slice(start, Math.min(end, start + EXCERPT_MARGIN) + EXCERPT_MARGIN)
      .replace(/[\r\n].*/s, "");
    const lead = before.trimStart().replaceAll("\t", " ");
    return `\n\n    ${lead}${rest}\n    ${" ".repeat(lead.length)}${"^".repeat(Math.min(end - start, rest.length))}`;
  }
}
