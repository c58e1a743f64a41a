import { FerryError } from "../base/errors.js";
import type { Span } from "../memory/block.js";
import { checkList } from "./arguments.js";
import type { Engine } from "./engine.js";
import { pairSpans } from "./layout.js";
import { checkAlike, type Slice, sliceOf } from "./slice.js";

export function copy(target: Slice, source: Slice): void {
  checkAlike(target, source);
  if (target.onlySpan && source.onlySpan && target.storage !== source.storage) {
    target.engine.transfers.copy(target.onlySpan, source.onlySpan);
    return;
  }
  const targets: Span[] = [];
  const sources: Span[] = [];
  addPieces(target, source, targets, sources);
  target.engine.transfers.copyAll(targets, sources);
}

export function copyAll(engine: Engine, targetArrays: readonly unknown[], sourceArrays: readonly unknown[]): void {
  const count = checkList(targetArrays, "The targets of copyAll").length;
  if (count !== checkList(sourceArrays, "The sources of copyAll").length) {
    const message = `copyAll takes one source for each target, but got ${sourceArrays.length} for ${count}.`;
    throw new FerryError("LENGTH_MISMATCH", message);
  }
  const targets: Span[] = [];
  const sources: Span[] = [];
  for (let index = 0; index < count; index++) {
    const target = sliceOf(engine, targetArrays[index], "Each target of copyAll");
    const source = sliceOf(engine, sourceArrays[index], "Each source of copyAll");
    checkAlike(target, source);
    addPieces(target, source, targets, sources);
  }
  engine.transfers.copyAll(targets, sources);
}

function addPieces(target: Slice, source: Slice, targets: Span[], sources: Span[]): void {
  const isShift = target.storage === source.storage;
  if (isShift && target.byteOffset === source.byteOffset) return;
  if (target.onlySpan && source.onlySpan) {
    targets.push(target.onlySpan);
    sources.push(source.onlySpan);
    return;
  }
  const pairs = pairSpans(target.spans, source.spans);
  // As in memmove, a shift towards the end starts at the end, so that no piece is overwritten before it is read.
  if (isShift && target.byteOffset > source.byteOffset) pairs.reverse();
  for (const [to, from] of pairs) {
    targets.push(to);
    sources.push(from);
  }
}
