import { clamp, floorToPowerOfTwo } from "../../base/numbers.js";
import { KiB, MiB } from "../../base/text.js";
import { NO_SPANS, type Span } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import type { Lane } from "../../schedule/lane.js";
import { commandOperation, type Operation, type Task, taskOperation } from "../../schedule/operation.js";
import type { ChannelShape, Shipment } from "../channel.js";
import { BRIEF_BYTES, copyCommand } from "../commands.js";
import { HostCopy } from "../host/host-copy.js";
import { type Carrier, isOutside, type Route } from "../route.js";

const tune = (name: string, usual: number): number => Number(process.env[name] ?? usual);
const LEAST = tune("T_LEAST", 1024) * KiB;
const MOST = tune("T_MOST", 4096) * KiB;
const RAMP = tune("T_RAMP", 2);
const TAPER = tune("T_TAPER", 3);

/** Chunks start small so that the link is soon busy, and end small so that the threads finish together. */
const BULK: ChannelShape = {
  hostDriven: true,
  writeCombined: false,
  ringBytes: tune("T_RING", 48) * MiB,
  chunkBytes: (sent, backlog) => clamp(floorToPowerOfTwo(Math.min(sent / RAMP, backlog / TAPER)), LEAST, MOST),
};

const BULK_IN: ChannelShape = { ...BULK, writeCombined: tune("T_WC", 1) === 1, ringBytes: tune("T_RINGIN", 32) * MiB };

/** Small transfers have a ring of their own, so that none waits behind a large one. */
const BRIEF: ChannelShape = {
  hostDriven: true,
  writeCombined: false,
  ringBytes: 4 * MiB,
  chunkBytes: () => BRIEF_BYTES,
};

/** Between a device and a JavaScript array or a file: the CPU fills or empties pinned slots while others travel. */
export const throughRing: Route = {
  connects: (_, to, from) => isOutside(to) || isOutside(from),
  queue: (carrier, to, from) => carrier.scheduler.add(new HostShipment(carrier, to, from).operation),
};

class HostShipment implements Task, Shipment {
  readonly operation: Operation;
  readonly bytes: number;
  readonly awaits: Task["awaits"];
  private readonly isUpload: boolean;
  private readonly isBrief: boolean;
  private deviceLane: Lane;

  constructor(
    private readonly carrier: Carrier,
    private readonly to: Span,
    private readonly from: Span,
  ) {
    this.bytes = to.bytes;
    this.isUpload = isOutside(from);
    this.isBrief = to.bytes <= BRIEF_BYTES;
    // A large transfer that waited on the device would keep the ring and the stream from transfers that are ready.
    this.awaits = this.isBrief ? "submitted" : "done";
    const place = (this.isUpload ? to : from).place as Place;
    this.deviceLane = carrier.scheduler.lanes.of(place, this.isUpload ? "in" : "out");
    this.operation = taskOperation({ reads: [from], writes: [to], effect: "copies" }, this);
  }

  get lane(): Lane | undefined {
    return this.isUpload ? this.deviceLane : undefined;
  }

  start(): void {
    const { carrier, deviceLane } = this;
    if (this.isBrief) this.deviceLane = carrier.scheduler.lanes.nearest(this.operation, deviceLane);
    carrier.channel(this.isBrief ? BRIEF : this.isUpload ? BULK_IN : BULK, deviceLane.id).send(this);
  }

  move(slot: Span, offset: number): Operation {
    const [to, from] = [this.to.slice(offset, slot.bytes), this.from.slice(offset, slot.bytes)];
    if (this.isUpload) {
      this.hostStep(slot, from);
      return this.deviceStep(to, slot);
    }
    this.deviceStep(slot, from);
    return this.hostStep(to, slot);
  }

  private deviceStep(to: Span, from: Span): Operation {
    const command = copyCommand(to, from);
    const step = commandOperation(command, "none", this.deviceLane);
    // The transfer as a whole stands in the array's history; a step is ordered by its slot alone.
    if (this.isUpload) step.writes = NO_SPANS;
    else step.reads = NO_SPANS;
    step.brief = this.isBrief;
    return this.carrier.scheduler.addStep(this.operation, step);
  }

  private hostStep(to: Span, from: Span): Operation {
    const { scheduler, crew } = this.carrier;
    const start = (step: Operation): void => {
      const errand = new HostCopy(scheduler, this.operation, to, from, () => scheduler.conclude(step));
      if (this.isBrief) crew.runNow(errand);
      else crew.post(errand);
    };
    const [reads, writes] = this.isUpload ? [NO_SPANS, [to]] : [[from], NO_SPANS];
    return scheduler.addStep(
      this.operation,
      taskOperation({ reads, writes, effect: "none" }, { awaits: "done", start }),
    );
  }
}
