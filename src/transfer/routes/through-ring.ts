import { clamp, floorToPowerOfTwo } from "../../base/numbers.js";
import { KiB, MiB } from "../../base/text.js";
import { NO_SPANS, type Span } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import type { Lane } from "../../schedule/lane.js";
import { allRetired, commandOperation, type Operation, type Task, taskOperation } from "../../schedule/operation.js";
import { type ChannelShape, keepStep, type Shipment } from "../channel.js";
import { BRIEF_BYTES, copyCommand } from "../commands.js";
import { HostCopy } from "../host/host-copy.js";
import { type Carrier, isOutside, type Route } from "../route.js";

/** A transfer below this would have too few chunks of the usual size for any to overlap. */
const SHORT_BYTES = 3 * MiB;

/**
 * Chunks start small so that the link is soon busy, and end small so that little is left when the threads are done.
 * The ring is deep because devices read slowly what is still in the caches of the cores that wrote it.
 */
const BULK: ChannelShape = {
  hostDriven: true,
  ringBytes: 48 * MiB,
  chunkBytes(sent, backlog) {
    const smallest = sent + backlog < SHORT_BYTES ? 256 * KiB : MiB;
    return clamp(floorToPowerOfTwo(Math.min(sent / 2, backlog / 3)), smallest, 4 * MiB);
  },
};

/** Transfers that wait for the device are stages of a pipeline, whose rings all compete for the CPU's cache. */
const PIPELINED: ChannelShape = { ...BULK, ringBytes: 16 * MiB };

/** Brief transfers that cannot use a pocket have a ring of their own, so that none waits behind a large one. */
const BRIEF: ChannelShape = {
  hostDriven: true,
  ringBytes: 4 * MiB,
  chunkBytes: () => BRIEF_BYTES,
};

/** Between a device and a JavaScript array or a file: the CPU fills or empties pinned slots while others travel. */
export const throughRing: Route = (carrier, to, from) =>
  isOutside(to) || isOutside(from) ? new HostShipment(carrier, to, from).queue() : undefined;

class HostShipment implements Task, Shipment {
  readonly awaits = "submitted";
  readonly bytes: number;
  /** Takes a ticket behind the device's last chunk, so that the device array is free before the host has finished. */
  private readonly onDevice: Operation;
  /** The same for an upload. For a download, it ends when the host has emptied the last slot. */
  readonly outcome: Operation;
  private readonly isUpload: boolean;
  private readonly isBrief: boolean;
  private readonly deviceSteps: Operation[] = [];
  private readonly hostSteps: Operation[] = [];
  private lane: Lane;

  constructor(
    private readonly carrier: Carrier,
    private readonly to: Span,
    private readonly from: Span,
  ) {
    this.bytes = to.bytes;
    this.isUpload = isOutside(from);
    this.isBrief = to.bytes <= BRIEF_BYTES;
    this.lane = carrier.scheduler.lanes.of((to.place ?? from.place) as Place, this.isUpload ? "in" : "out");
    this.onDevice = taskOperation({ reads: [from], writes: [to], effect: "copies" }, this);
    this.outcome = this.isUpload ? this.onDevice : this.emptying();
  }

  queue(): Operation {
    const { scheduler } = this.carrier;
    scheduler.add(this.onDevice);
    return this.isUpload ? this.outcome : scheduler.add(this.outcome);
  }

  start(): void {
    const { carrier, lane, onDevice } = this;
    const { lanes } = carrier.scheduler;
    const mustWait = !this.isBrief && !allRetired(onDevice.after);
    if (this.isBrief) this.lane = lanes.nearest(onDevice, lane);
    // It must not keep the usual ring and stream from transfers that are ready.
    if (mustWait) this.lane = lanes.of(lane.place, this.isUpload ? "in, waiting" : "out, waiting");
    carrier.channel(this.isBrief ? BRIEF : mustWait ? PIPELINED : BULK, this.lane.id).send(this);
  }

  move(slot: Span, offset: number): Operation {
    const to = this.to.slice(offset, slot.bytes);
    const from = this.from.slice(offset, slot.bytes);
    if (this.isUpload) {
      this.hostStep(slot, from);
      return this.deviceStep(to, slot);
    }
    this.deviceStep(slot, from);
    return keepStep(this.hostSteps, this.hostStep(to, slot));
  }

  finish(): void {
    // What follows a failed transfer is held until it has retired, and so need not run at all.
    this.carrier.scheduler.conclude(this.onDevice, this.outcome.failure ? undefined : this.lane, this.deviceSteps);
  }

  private emptying(): Operation {
    const start = (outcome: Operation): void => {
      outcome.failure ??= this.onDevice.failure;
      this.carrier.scheduler.conclude(outcome, undefined, this.hostSteps);
    };
    return taskOperation({ reads: NO_SPANS, writes: [this.to], effect: "changes" }, { awaits: "done", start });
  }

  private deviceStep(to: Span, from: Span): Operation {
    const step = commandOperation(copyCommand(to, from), "none", this.lane);
    // The transfer as a whole stands in the array's history; a step is ordered by its slot alone.
    if (this.isUpload) step.writes = NO_SPANS;
    else step.reads = NO_SPANS;
    step.brief = this.isBrief;
    return keepStep(this.deviceSteps, this.carrier.scheduler.addStep(this.onDevice, step));
  }

  private hostStep(to: Span, from: Span): Operation {
    const { onDevice, outcome } = this;
    const { scheduler, crew } = this.carrier;
    const start = (step: Operation): void => {
      // The caller's array or file is better left as it was than given bytes that are known to be wrong.
      outcome.failure ??= onDevice.failure ?? scheduler.spread.causeIn(onDevice.reads, onDevice.serial);
      const errand = new HostCopy(scheduler, outcome, to, from, () => scheduler.conclude(step));
      if (this.isBrief) errand.runNow(crew);
      else crew.post(errand);
    };
    const [reads, writes] = this.isUpload ? [NO_SPANS, [to]] : [[from], NO_SPANS];
    return scheduler.addStep(onDevice, taskOperation({ reads, writes, effect: "none" }, { awaits: "done", start }));
  }
}
