import { clamp, floorToPowerOfTwo } from "../../base/numbers.js";
import { KiB, MiB } from "../../base/text.js";
import { NO_SPANS, type Span } from "../../memory/block.js";
import type { Lane } from "../../schedule/lane.js";
import { commandOperation, type Operation, type Task, taskOperation } from "../../schedule/operation.js";
import { Cargo } from "../cargo.js";
import { type ChannelShape, keepStep, type Shipment } from "../channel.js";
import { BRIEF_BYTES, sizedOperation } from "../commands.js";
import type { Carrier } from "../route.js";

const CHUNK_BYTES = 4 * MiB;
const RING_BYTES = 16 * MiB;

/** Only one direction is busy during the first chunk and the last, so those are small. */
const SHAPE: ChannelShape = {
  hostDriven: false,
  ringBytes: RING_BYTES,
  chunkBytes: (sent, backlog) => clamp(floorToPowerOfTwo(Math.min(sent, backlog) / 2), 512 * KiB, CHUNK_BYTES),
};

/**
 * Between devices with no path: out to a ring of pinned slots and in again, with both halves in flight. All the sources
 * are in one context, and so are all the targets.
 */
export function staged(carrier: Carrier, targets: readonly Span[], sources: readonly Span[]): Operation {
  const cargo = new Cargo(targets, sources);
  if (carrier.scheduler.draft) return record(carrier, cargo);
  const pocket = cargo.bytes <= BRIEF_BYTES && carrier.pockets.take(cargo.bytes);
  return pocket
    ? passThrough(carrier, cargo, pocket)
    : carrier.scheduler.add(new StagedShipment(carrier, cargo).outcome);
}

/** A brief copy is two operations, each of which has all its spans. */
function passThrough({ scheduler, pockets }: Carrier, cargo: Cargo, pocket: Span): Operation {
  const { targets, sources, from, to } = cargo;
  const commands = cargo.halves(pocket, 0);
  const out = sizedOperation(commands[0], "none", scheduler.lanes.of(from, "out"), pocket.bytes);
  const back = sizedOperation(commands[1], "copies", scheduler.lanes.of(to, "in"), pocket.bytes);
  out.reads = back.reads = sources;
  out.writes = back.writes = targets;
  out.parent = pockets.keepFor(back);
  scheduler.add(out);
  if (out.queue && from.context === to.context) back.lane = out.queue;
  return scheduler.add(back);
}

/** A recording owns its slots, and every chunk is a plain operation. */
function record(carrier: Carrier, cargo: Cargo): Operation {
  const { allocator, scheduler } = carrier;
  const ringBytes = Math.min(cargo.bytes, RING_BYTES);
  const ring = allocator.pinned(ringBytes, true);
  let last: Operation | undefined;
  for (let offset = 0; offset < cargo.bytes; offset += CHUNK_BYTES) {
    const slot = ring.span(offset % ringBytes, Math.min(CHUNK_BYTES, cargo.bytes - offset));
    const [out, back] = cargo.halves(slot, offset);
    scheduler.add(commandOperation(out, "copies", scheduler.lanes.of(cargo.from, "out")));
    last = scheduler.add(commandOperation(back, "copies", scheduler.lanes.of(cargo.to, "in")));
  }
  carrier.releaseScratch(ring);
  return last as Operation;
}

class StagedShipment implements Task, Shipment {
  readonly awaits = "submitted";
  readonly outcome: Operation;
  readonly bytes: number;
  private readonly arrivals: Operation[] = [];
  private readonly outbound: Lane;
  private readonly inbound: Lane;

  constructor(
    private readonly carrier: Carrier,
    private readonly cargo: Cargo,
  ) {
    this.bytes = cargo.bytes;
    this.outbound = carrier.scheduler.lanes.of(cargo.from, "out");
    this.inbound = carrier.scheduler.lanes.of(cargo.to, "in");
    this.outcome = taskOperation({ reads: cargo.sources, writes: cargo.targets, effect: "copies" }, this);
  }

  start(): void {
    const { carrier, cargo } = this;
    carrier.channel(SHAPE, cargo.from.index * carrier.places.all.length + cargo.to.index).send(this);
  }

  move(slot: Span, offset: number): Operation {
    const { scheduler } = this.carrier;
    const commands = this.cargo.halves(slot, offset);
    const out = commandOperation(commands[0], "none", this.outbound);
    const back = commandOperation(commands[1], "none", this.inbound);
    // The transfer as a whole stands in the arrays' histories; a step is ordered by its slot alone.
    out.reads = back.writes = NO_SPANS;
    out.writes = back.reads = [slot];
    scheduler.addStep(this.outcome, out);
    return keepStep(this.arrivals, scheduler.addStep(this.outcome, back));
  }

  finish(): void {
    this.carrier.scheduler.conclude(this.outcome, this.inbound, this.arrivals);
  }
}
