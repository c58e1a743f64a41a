import { hasCode } from "../base/errors.js";
import type { Command } from "../driver/command.js";
import type { Event, Note } from "../driver/driver.js";
import { NO_SPANS } from "../memory/block.js";
import type { Place } from "../memory/place.js";
import type { Lane } from "./lane.js";
import { Operation, type Verdict } from "./operation.js";
import type { Scheduler } from "./scheduler.js";

/** The streams and events of one task whose inner order is its caller's business. */
export class StreamsByHand {
  private readonly lanes: Lane[] = [];
  private readonly events: Event[] = [];
  private readonly verdicts: Verdict[] = [];

  /** The task has just started, with its predecessors submitted. */
  constructor(
    private readonly scheduler: Scheduler,
    private readonly task: Operation,
  ) {}

  /** A stream that already waits for the task's predecessors. */
  stream(place: Place): Lane {
    const number = this.lanes.filter((lane) => lane.place === place).length;
    const lane = this.scheduler.lanes.of(place, `manual ${number}`);
    this.lanes.push(lane);
    this.stepOn(lane);
    lane.mark();
    return lane;
  }

  event(place: Place): Event {
    const event = this.scheduler.driver.createEvent(place.context, false);
    this.events.push(event);
    return event;
  }

  enqueue(lane: Lane, command: Command, note: Note | undefined): void {
    const { driver, shortage } = this.scheduler;
    try {
      driver.enqueue(lane.stream, command, note);
    } catch (error) {
      if (command.kind !== "launch" || !hasCode(error, "OUT_OF_DEVICE_MEMORY")) throw error;
      shortage.reclaim();
      driver.enqueue(lane.stream, command, note);
    }
  }

  record(lane: Lane, event: Event, note: Note | undefined): void {
    this.scheduler.driver.record(lane.stream, event, note);
  }

  wait(lane: Lane, event: Event, note: Note | undefined): void {
    this.scheduler.driver.wait(lane.stream, event, note);
  }

  /** Has the verdict asked when all the streams are done. */
  expect(verdict: Verdict): void {
    this.verdicts.push(verdict);
  }

  /** Joins the streams, so that one ticket stands for all that was queued on them. */
  conclude(): void {
    const { scheduler, task } = this;
    task.verdict = {
      check: () => {
        for (const event of this.events) scheduler.driver.destroyEvent(event);
        return this.verdicts.map((verdict) => verdict.check()).find(Boolean);
      },
    };
    const ends = this.lanes.map((lane) => this.stepOn(lane));
    scheduler.conclude(task, this.lanes[0], ends);
  }

  private stepOn(lane: Lane): Operation {
    const step = new Operation(NO_SPANS, NO_SPANS, "none");
    step.lane = lane;
    return this.scheduler.addStep(this.task, step);
  }
}
