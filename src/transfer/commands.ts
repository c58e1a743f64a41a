import { GiB, KiB } from "../base/text.js";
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

/** A copy that no CPU takes part in, in pieces that a table kernel or a graph's node can hold. */
export function copyCommands(to: Span, from: Span): SpanCommand[] {
  return Array.from({ length: Math.ceil(to.bytes / GiB) }, (_, piece) => {
    const [target, source] = [to, from].map((span) => span.slice(piece * GiB, Math.min(GiB, to.bytes - piece * GiB)));
    // The driver would do a copy between two host buffers on the calling thread, at once.
    return to.place || from.place ? copyCommand(target, source) : copyManyCommand([target], [source]);
  });
}

/** An operation that, if it moves few bytes, stays on the stream of whatever produced them. */
export function sizedOperation(command: SpanCommand, effect: Effect, usual: Lane, bytes: number): Operation {
  const operation = commandOperation(command, effect, usual);
  operation.brief = bytes <= BRIEF_BYTES;
  operation.movable = operation.brief;
  return operation;
}
