import type { Flow, Operation } from "../schedule/operation.js";
import { taskOperation } from "../schedule/operation.js";
import type { Scheduler } from "../schedule/scheduler.js";
import type { Meeting } from "./meetings.js";

export interface GateSteps {
  /** Earlier work on the spans is done. */
  onReady?(operation: Operation): void;
  /** The meeting has passed too. It must conclude the operation, which otherwise ends at once. */
  onOpen?(operation: Operation): void;
}

/** Queues an operation that holds its spans until a meeting is over, and fails if that does. */
export function gate(
  scheduler: Scheduler,
  meeting: Meeting,
  flow: Flow,
  { onReady, onOpen }: GateSteps = {},
): Operation {
  const start = (operation: Operation): void => {
    const pass = (): void => {
      if (meeting.failure) operation.failure = meeting.failure;
      if (onOpen && !meeting.failure) onOpen(operation);
      else scheduler.conclude(operation);
    };
    onReady?.(operation);
    if (meeting.isOver) pass();
    else meeting.onOver = pass;
  };
  return scheduler.add(taskOperation(flow, { awaits: "done", external: true, start }));
}
