import { Block, NO_SPANS, type Span } from "../memory/block.js";
import { History } from "../memory/history.js";
import type { Engine } from "../runtime/engine.js";
import type { Lane } from "../schedule/lane.js";
import { commandOperation, type Operation, type SpanCommand } from "../schedule/operation.js";
import type { Scheduler } from "../schedule/scheduler.js";
import { BRIEF_BYTES, copyCommand } from "../transfer/commands.js";

/** Runs a command for a task that already holds the memory. A failure becomes the task's. */
export function runStep(
  scheduler: Scheduler,
  task: Operation,
  lane: Lane,
  command: SpanCommand,
  done: () => void,
): Operation {
  const step = commandOperation(command, "none", lane);
  step.reads = NO_SPANS;
  step.writes = NO_SPANS;
  step.brief = command.kind === "copy" && command.writes[0].bytes <= BRIEF_BYTES;
  step.movable = step.brief;
  step.onRetire = () => {
    task.failure ??= step.failure;
    done();
  };
  return scheduler.addStep(task, step);
}

/** The same for a copy between any two spans of device or pinned memory. */
export function copyStep(engine: Engine, task: Operation, to: Span, from: Span, done: () => void): Operation {
  const { scheduler, transfers } = engine;
  const [target, source] = [to.block.place, from.block.place];
  const place = target ?? source;
  if (place && (!target || !source || target.context === source.context)) {
    transfers.count({ place: target }, { place: source }, to.bytes);
    return runStep(
      scheduler,
      task,
      scheduler.lanes.of(place, target ? "rank in" : "rank out"),
      copyCommand(to, from),
      done,
    );
  }
  // The task may be polled in the midst of a recording, which this copy is no part of.
  const { draft } = scheduler;
  scheduler.draft = undefined;
  const copy = transfers.copy(unordered(to), unordered(from));
  scheduler.draft = draft;
  const finish = (): void => {
    task.failure ??= copy.failure;
    done();
  };
  if (copy.retired) finish();
  else copy.onRetire = finish;
  return copy;
}

/** The same bytes with no past, so that the usual routes do not wait for the very task that they work for. */
function unordered({ block, offset, bytes, owner }: Span): Span {
  return new Block({ ...block, history: new History(), free: undefined }).span(offset, bytes, owner);
}
