import { Fifo } from "../base/fifo.js";
import type { Span } from "../memory/block.js";
import type { Operation } from "../schedule/operation.js";
import type { Poller } from "../schedule/pump.js";
import type { Scheduler } from "../schedule/scheduler.js";
import type { Ring } from "./staging.js";

/** A transfer that passes through a ring: each chunk is one step into a slot and one step out. */
export interface Shipment {
  readonly bytes: number;
  /** Once this has failed, no more chunks are sent. */
  readonly outcome: Operation;
  /** Queues both steps for the bytes from `offset` on, and returns the second. */
  move(slot: Span, offset: number): Operation;
  /** There will be no more chunks. */
  finish(): void;
}

/** Adds a step to a list that need not keep those that are over. */
export function keepStep(steps: Operation[], step: Operation): Operation {
  if (steps.length >= 2 * MOST_CHUNKS_AHEAD) steps.splice(0, MOST_CHUNKS_AHEAD);
  steps.push(step);
  return step;
}

export interface ChannelShape {
  /** The CPU takes part in every chunk, so it is no use queuing more than the ring holds. */
  readonly hostDriven: boolean;
  readonly ringBytes: number;
  /** `sent` counts from when the channel was last idle; `backlog` is all that it has yet to send. */
  chunkBytes(sent: number, backlog: number): number;
}

/** Well below the depth at which a CUDA stream blocks its caller. */
const MOST_CHUNKS_AHEAD = 128;

/** Feeds the shipments of one direction through one ring, in the order in which they became ready. */
export class Channel implements Poller {
  private readonly shipments = new Fifo<Shipment>();
  private readonly chunks = new Fifo<{ readonly lastStep: Operation; readonly bytes: number }>();
  /** Of the first shipment. */
  private offset = 0;
  private unsent = 0;
  private sent = 0;
  private inFlight = 0;
  private polled = false;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly ring: Ring,
    private readonly shape: ChannelShape,
  ) {}

  get urgent(): boolean {
    return this.shape.hostDriven && this.unsent > 0;
  }

  send(shipment: Shipment): void {
    if (!this.polled) this.scheduler.pump.add(this);
    this.polled = true;
    this.shipments.push(shipment);
    this.unsent += shipment.bytes;
    this.poll();
  }

  poll(): boolean {
    let moved = false;
    for (let chunk = this.chunks.peek(); chunk?.lastStep.retired; chunk = this.chunks.peek()) {
      this.inFlight -= chunk.bytes;
      this.chunks.shift();
      moved = true;
    }
    for (let shipment = this.shipments.peek(); shipment && this.advance(shipment); shipment = this.shipments.peek()) {
      moved = true;
    }
    if (this.chunks.length === 0 && this.shipments.length === 0) this.rest();
    return moved;
  }

  private advance(shipment: Shipment): boolean {
    const { outcome } = shipment;
    try {
      if (!outcome.failure && !this.sendChunk(shipment)) return false;
    } catch (error) {
      this.scheduler.fail(outcome, error);
    }
    if (!outcome.failure && this.offset < shipment.bytes) return true;
    this.shipments.shift();
    this.unsent -= shipment.bytes - this.offset;
    this.offset = 0;
    shipment.finish();
    return true;
  }

  private sendChunk(shipment: Shipment): boolean {
    const wanted = Math.min(shipment.bytes - this.offset, this.shape.chunkBytes(this.sent, this.unsent));
    if (!this.hasRoomFor(wanted)) return false;
    const slot = this.ring.take(Math.min(wanted, this.ring.slotLimit));
    this.chunks.push({ lastStep: shipment.move(slot, this.offset), bytes: slot.bytes });
    this.offset += slot.bytes;
    this.sent += slot.bytes;
    this.inFlight += slot.bytes;
    this.unsent -= slot.bytes;
    return true;
  }

  private hasRoomFor(bytes: number): boolean {
    const { ring, shape } = this;
    if (this.chunks.length >= MOST_CHUNKS_AHEAD) return false;
    if (this.inFlight + bytes <= ring.bytes) return true;
    const growth = ring.bytes < shape.ringBytes ? ring.grow() : "never";
    return growth === "grown" || this.inFlight === 0 || (growth === "never" && !shape.hostDriven);
  }

  private rest(): void {
    this.ring.release();
    this.sent = 0;
    this.polled = false;
    this.scheduler.pump.remove(this);
  }
}
