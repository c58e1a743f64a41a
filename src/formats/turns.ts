import { dirname, resolve } from "node:path";
import { isFolder } from "../base/paths.js";
import { realPath } from "../transfer/host/file.js";

interface Turn {
  readonly folder: string;
  readonly writes: boolean;
  readonly over: Promise<unknown>;
}

const turns = new Set<Turn>();

/**
 * Runs `use` once the earlier calls that it conflicts with are over, so that loads and saves need no `await` for order.
 * It goes by folder, since an index does not say which files it needs until it has been read.
 */
export function inTurn<Result>(name: string, writes: boolean, use: () => Promise<Result>): Promise<Result> {
  const path = realPath(resolve(name));
  const folder = isFolder(path) ? path : dirname(path);
  const earlier = [...turns].filter((turn) => turn.folder === folder && (turn.writes || writes));
  const result = Promise.all(earlier.map((turn) => turn.over)).then(use);
  const turn: Turn = { folder, writes, over: Promise.allSettled([result]).then(() => turns.delete(turn)) };
  // Whoever would wait for the earlier turns waits for this one, which ends after them.
  if (writes) for (const covered of earlier) turns.delete(covered);
  turns.add(turn);
  return result;
}
