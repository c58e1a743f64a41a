import type { Block } from "../memory/block.js";
import type { Engine } from "./engine.js";

/** One allocation, opened once for all the arrays in it, so that work on them is ordered. */
export interface Attachment {
  readonly block: Block;
  readonly close: () => void;
  /** One for each array. */
  readonly aliases: Set<Block>;
}

export const attachments = new WeakMap<Engine, Map<string, Attachment>>();

/** For a runtime that is closing, and whose work is over. */
export function closeAttachments(engine: Engine): void {
  attachments.get(engine)?.forEach(({ aliases, close }, key, opened) => {
    if ([...aliases].some((alias) => alias.aliased)) return;
    opened.delete(key);
    close();
  });
}
