import { clamp, floorToPowerOfTwo, roundUp } from "../../base/numbers.js";
import { KiB, MiB } from "../../base/text.js";
import { NO_SPANS, type Span } from "../../memory/block.js";
import type { Place } from "../../memory/place.js";
import type { Lane } from "../../schedule/lane.js";
import {
  commandOperation,
  type Operation,
  type SpanCommand,
  type Task,
  taskOperation,
} from "../../schedule/operation.js";
import { type ChannelShape, keepStep, type Shipment } from "../channel.js";
import { BRIEF_BYTES, copyCommand, copyManyCommand } from "../commands.js";
import type { Carrier, Route } from "../route.js";

const CHUNK_BYTES = 4 * MiB;
const RING_BYTES = 16 * MiB;

/** Only one direction is busy during the first chunk and the last, so those are small. */
const SHAPE: ChannelShape = {
  hostDriven: false,
  ringBytes: RING_BYTES,
  chunkBytes: (sent, backlog) => clamp(floorToPowerOfTwo(Math.min(sent, backlog) / 2), 512 * KiB, CHUNK_BYTES),
};

/** Each copy of a batch starts on this boundary in its slot, where kernels move it fastest. */
const PACKING = 16;

/** Between devices with no path: out to a ring of pinned slots and in again, with both halves in flight. */
export const staged: Route = {
  connects: () => true,
  queue: (carrier, to, from) => queueStaged(carrier, [to], [from]),
};

/** All the sources are in one context, and so are all the targets. */
export function queueStaged(carrier: Carrier, targets: readonly Span[], sources: readonly Span[]): Operation {
  const shipment = new StagedShipment(carrier, targets, sources);
  return carrier.scheduler.draft ? shipment.record() : carrier.scheduler.add(shipment.outcome);
}

/** Kernels of two contexts on one GPU take turns, at some 140 µs a turn. Copies to and from the host do not. */
export function takeTurns(from: Place, to: Place): boolean {
  return from.gpu === to.gpu && from.contextIndex !== to.contextIndex;
}

class StagedShipment implements Task, Shipment {
  readonly awaits = "submitted";
  readonly outcome: Operation;
  readonly bytes: number;
  private readonly arrivals: Operation[] = [];
  private lane: Lane;
  private outbound: Lane;
  private readonly byKernel: boolean;
  /** The first copy that is not wholly sent, and where it starts among the packed bytes. */
  private next = 0;
  private nextStart = 0;

  constructor(
    private readonly carrier: Carrier,
    private readonly targets: readonly Span[],
    private readonly sources: readonly Span[],
  ) {
    const [from, to] = [sources[0].place as Place, targets[0].place as Place];
    this.bytes = targets.reduce((packed, span) => roundUp(packed, PACKING) + span.bytes, 0);
    this.byKernel = targets.length > 1 || (this.bytes <= BRIEF_BYTES && !takeTurns(from, to));
    this.outbound = carrier.scheduler.lanes.of(from, "out");
    this.lane = carrier.scheduler.lanes.of(to, "in");
    this.outcome = taskOperation({ reads: sources, writes: targets, effect: "copies" }, this);
  }

  start(): void {
    const { carrier, outcome, outbound, lane } = this;
    const channel = carrier.channel(SHAPE, outbound.place.index * carrier.places.all.length + lane.place.index);
    if (this.bytes <= BRIEF_BYTES) {
      this.outbound = carrier.scheduler.lanes.nearest(outcome, outbound);
      if (outbound.stream.context === lane.stream.context) this.lane = this.outbound;
    }
    channel.send(this);
  }

  move(slot: Span, offset: number): Operation {
    const { scheduler } = this.carrier;
    const commands = this.halves(slot, offset);
    const out = commandOperation(commands[0], "none", this.outbound);
    const back = commandOperation(commands[1], "none", this.lane);
    // The transfer as a whole stands in the arrays' histories; a step is ordered by its slot alone.
    out.reads = back.writes = NO_SPANS;
    out.writes = back.reads = [slot];
    out.brief = back.brief = slot.bytes <= BRIEF_BYTES;
    scheduler.addStep(this.outcome, out);
    return keepStep(this.arrivals, scheduler.addStep(this.outcome, back));
  }

  finish(): void {
    this.carrier.scheduler.conclude(this.outcome, this.lane, this.arrivals);
  }

  /** A recording owns its slots, and every chunk is a plain operation. */
  record(): Operation {
    const { allocator, scheduler } = this.carrier;
    const ringBytes = Math.min(this.bytes, RING_BYTES);
    const ring = allocator.pinned(ringBytes, true);
    let last: Operation | undefined;
    for (let offset = 0; offset < this.bytes; offset += CHUNK_BYTES) {
      const slot = ring.span(offset % ringBytes, Math.min(CHUNK_BYTES, this.bytes - offset));
      const [out, back] = this.halves(slot, offset);
      scheduler.add(commandOperation(out, "copies", this.outbound));
      last = scheduler.add(commandOperation(back, "copies", this.lane));
    }
    this.carrier.releaseScratch(ring);
    return last as Operation;
  }

  /** The commands that take the packed bytes from `offset` on into the slot, and out of it. */
  private halves(slot: Span, offset: number): [SpanCommand, SpanCommand] {
    const [sources, inSlot, targets]: Span[][] = [[], [], []];
    const end = offset + slot.bytes;
    while (this.next < this.targets.length && this.nextStart < end) {
      const { bytes } = this.targets[this.next];
      const skipped = Math.max(0, offset - this.nextStart);
      const taken = Math.min(bytes, end - this.nextStart) - skipped;
      sources.push(this.sources[this.next].slice(skipped, taken));
      targets.push(this.targets[this.next].slice(skipped, taken));
      inSlot.push(slot.slice(this.nextStart + skipped - offset, taken));
      if (skipped + taken < bytes) break;
      this.nextStart += roundUp(bytes, PACKING);
      this.next++;
    }
    if (this.byKernel) return [copyManyCommand(inSlot, sources), copyManyCommand(targets, inSlot)];
    return [copyCommand(inSlot[0], sources[0]), copyCommand(targets[0], inSlot[0])];
  }
}
