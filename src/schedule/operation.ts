import type { FerryError } from "../base/errors.js";
import type { Command } from "../driver/command.js";
import type { Note } from "../driver/driver.js";
import type { Span } from "../memory/block.js";
import type { Life } from "../memory/damage.js";
import type { Accessor } from "../memory/history.js";
import type { Origin } from "./failures.js";
import type { Lane } from "./lane.js";

/** How failures pass from what an operation reads to what it writes. */
export type Effect =
  /** Each `writes[i]` becomes `reads[i]`, byte for byte. */
  | "copies"
  /** Every written byte is new, and may depend on all that was read. */
  | "replaces"
  /** The same, but some bytes may keep their value, and so their damage. */
  | "changes"
  /** It only keeps its place in the order. */
  | "none"
  /** As if these had run in turn, so many times. */
  | { readonly parts: readonly Flow[]; readonly times: number };

export interface Flow {
  readonly reads: readonly Span[];
  readonly writes: readonly Span[];
  readonly effect: Effect;
}

/** Work that the host starts. It may queue steps, and it ends with `Scheduler.conclude`. */
export interface Task {
  /** What its predecessors must be first. A task that starts before they are done passes them on to its steps. */
  readonly awaits: "submitted" | "done";
  /** Set when only another thread or process can bring it to an end. */
  readonly external?: boolean;
  /** Called even when the operation has already failed, so that it can clean up. */
  start(operation: Operation): void;
}

/** Asked once, as an operation retires, for a failure that only shows then. */
export interface Verdict {
  check(): FerryError | undefined;
}

export const NO_OPERATIONS: readonly Operation[] = [];

/** One unit of ordering: spans read, spans written, a lane, and what to run. */
export class Operation implements Accessor, Flow {
  /** Its place in program order. */
  serial = 0;
  /** Its predecessors, until it retires. */
  after: readonly Operation[] = NO_OPERATIONS;
  lastFollower = 0;
  retired = false;
  /** With `sequence`, its ticket, from the moment it is submitted. */
  queue: Lane | undefined = undefined;
  sequence = 0;

  /** Where it is to be submitted. An operation without a lane runs on the host. */
  lane: Lane | undefined = undefined;
  command: Command | undefined = undefined;
  task: Task | undefined = undefined;
  /** Over in microseconds, so not worth an event of its own. */
  brief = false;
  /** May move to another lane of the same device, where that saves a wait. */
  movable = false;
  /** The task that it is a step of. */
  parent: Operation | undefined = undefined;
  concluded = false;

  blockers = 0;
  waitingForSubmission: Operation[] | undefined = undefined;
  waitingForRetirement: Operation[] | undefined = undefined;

  failure: FerryError | undefined = undefined;
  /** Of the scars that its call leaves on a JavaScript array or a file. */
  life: Life | undefined = undefined;
  /** JavaScript memory that it keeps alive. */
  weight = 0;
  origin: Origin | undefined = undefined;
  verdict: Verdict | undefined = undefined;
  onRetire: ((operation: Operation) => void) | undefined = undefined;
  note: Note | undefined = undefined;

  constructor(
    public reads: readonly Span[],
    public writes: readonly Span[],
    public effect: Effect,
  ) {}

  follow(earlier: Operation): void {
    // Most have one predecessor, and pushing onto an empty array reserves room for seventeen.
    if (this.after.length === 0) this.after = [earlier];
    else (this.after as Operation[]).push(earlier);
  }
}

/** A command whose regions are spans. */
export type SpanCommand<C extends Command = Command> = C & Pick<Flow, "reads" | "writes">;

export function commandOperation(command: SpanCommand, effect: Effect, lane: Lane): Operation {
  const operation = new Operation(command.reads, command.writes, effect);
  operation.command = command;
  operation.lane = lane;
  return operation;
}

export function taskOperation({ reads, writes, effect }: Flow, task: Task): Operation {
  const operation = new Operation(reads, writes, effect);
  operation.task = task;
  return operation;
}

export function allRetired(operations: readonly Operation[]): boolean {
  for (const operation of operations) if (!operation.retired) return false;
  return true;
}
