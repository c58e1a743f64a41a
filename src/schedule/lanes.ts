import type { Driver } from "../driver/driver.js";
import type { Place } from "../memory/place.js";
import { Lane, type SyncCounts } from "./lane.js";
import type { Operation } from "./operation.js";

/** Kernels, copies in, copies out, and copies and fills within the device each have a stream, so that they overlap. */
export type Role = "compute" | "in" | "out" | "in, waiting" | "out, waiting" | "local" | "probe";

/** The streams of a runtime, each made at first use. */
export class Lanes {
  readonly all: Lane[] = [];
  readonly counts: SyncCounts = { events: 0, waits: 0 };
  private readonly byPlace: Map<string, Lane>[] = [];

  constructor(private readonly driver: Driver) {}

  of(place: Place, role: Role | `${"manual" | "rank"} ${string}`): Lane {
    this.byPlace[place.index] ??= new Map();
    return this.byPlace[place.index].get(role) ?? this.create(place, role);
  }

  /** For brief work: the lane of the same device where it needs no event and gets in nobody's way, else `usual`. */
  nearest(operation: Operation, usual: Lane): Lane {
    let producer: Operation | undefined;
    for (const earlier of operation.after) {
      if (earlier.retired) continue;
      if (producer && producer.queue !== earlier.queue) return usual;
      if (!producer || earlier.sequence > producer.sequence) producer = earlier;
    }
    if (producer) {
      const lane = producer.queue;
      return lane?.place === usual.place && producer.sequence === lane.submitted ? lane : usual;
    }
    const compute = this.byPlace[usual.place.index].get("compute");
    return compute && !compute.busy ? compute : usual;
  }

  close(): void {
    for (const lane of this.all.splice(0)) lane.close();
  }

  private create(place: Place, name: string): Lane {
    const stream = this.driver.createStream(place.context, place.index, name);
    const lane = new Lane(this.driver, this.all.length, place, stream, this.counts);
    this.all.push(lane);
    this.byPlace[place.index].set(name, lane);
    return lane;
  }
}
