import { KiB } from "../base/text.js";
import type { Copy, CopyMany } from "../driver/command.js";
import type { Span } from "../memory/block.js";
import type { Lane } from "../schedule/lane.js";
import { commandOperation, type Effect, type Operation, type SpanCommand } from "../schedule/operation.js";

/** A copy or fill of this size takes a device about as long as an event would cost. */
export const BRIEF_BYTES = 256 * KiB;

export function copyCommand(to: Span, from: Span): SpanCommand<Copy> {
  const [target, source] = [to.place?.context, from.place?.context];
  const peer = target && source && target !== source ? { to: target, from: source } : undefined;
  return { kind: "copy", reads: [from], writes: [to], peer };
}

export function copyManyCommand(targets: readonly Span[], sources: readonly Span[]): SpanCommand<CopyMany> {
  return { kind: "copyMany", reads: sources, writes: targets };
}

/** An operation that, if it moves few bytes, stays on the stream of whatever produced them. */
export function sizedOperation(command: SpanCommand, effect: Effect, usual: Lane, bytes: number): Operation {
  const operation = commandOperation(command, effect, usual);
  operation.brief = bytes <= BRIEF_BYTES;
  operation.movable = operation.brief;
  return operation;
}
