import type { Stream } from "../driver.js";
import type { Allocation } from "./memory.js";
import type { CpuGraph, Plan } from "./plan.js";
import type { CpuContext } from "./topology.js";
import type { Work } from "./work.js";

/** One record of an event. */
export class Mark {
  reachedAtMs: number | undefined;
  /** The turn from which `query` admits that it was reached. */
  reportedFrom = Infinity;

  constructor(readonly timed: boolean) {}
}

export type Step =
  | { readonly kind: "run"; readonly job: Plan | CpuGraph; work: Work | undefined }
  | { readonly kind: "stamp"; readonly allocation: Allocation; readonly word: Int32Array; readonly value: number }
  | { readonly kind: "record" | "wait"; readonly mark: Mark };

interface Link {
  readonly step: Step;
  next: Link | undefined;
}

/** A queue of steps. */
export class CpuStream implements Stream {
  destroyed = false;
  private first: Link | undefined;
  private last: Link | undefined;

  constructor(
    readonly context: CpuContext,
    readonly device: number,
    readonly name: string,
    readonly handle: bigint,
  ) {}

  get front(): Step | undefined {
    return this.first?.step;
  }

  get canRun(): boolean {
    const step = this.front;
    return step !== undefined && (step.kind !== "wait" || step.mark.reachedAtMs !== undefined);
  }

  push(step: Step): void {
    const link = { step, next: undefined };
    if (this.last === undefined) this.first = link;
    else this.last.next = link;
    this.last = link;
  }

  shift(): void {
    this.first = this.first?.next;
    if (this.first === undefined) this.last = undefined;
  }
}
