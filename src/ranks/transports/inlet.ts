import { libc } from "../../base/libc.js";
import { KiB } from "../../base/text.js";
import type { Block } from "../../memory/block.js";
import type { Receive } from "../parcel.js";
import type { Seat } from "../seat.js";

const RELAY_BYTES = 64 * KiB;

/** The receiver's side of one rank's ring. */
export interface Inlet {
  readonly host: number;
  readonly bytes: number;
  /** Copies a slot's bytes to `offset` in the array, and calls back once the slot is free. */
  land(receive: Receive, offset: number, slot: number, bytes: number, then: () => void): void;
  close(): void;
}

/** Host memory that no device can reach. */
type PlainRing = Omit<Inlet, "land">;

/** A pinned ring if there is room for one, and otherwise a plain one, which is slower. */
export function openInlet(seat: Seat, pinned: () => Block, plain: () => PlainRing): Inlet {
  try {
    return pinnedInlet(seat, pinned());
  } catch {
    return relayingInlet(seat, plain());
  }
}

function pinnedInlet({ engine }: Seat, ring: Block): Inlet {
  return {
    host: ring.span(0, ring.bytes).host,
    bytes: ring.bytes,
    land: (receive, offset, slot, bytes, then) => receive.land(offset, ring.span(slot, bytes), then),
    close: () => engine.allocator.release(ring),
  };
}

/** Passes each chunk on, piece by piece, through a little pinned memory. */
function relayingInlet({ engine: { allocator } }: Seat, ring: PlainRing): Inlet {
  const land: Inlet["land"] = (receive, offset, slot, bytes, then) => {
    let relay: Block;
    try {
      relay = allocator.reservePinned(Math.min(bytes, RELAY_BYTES), false);
    } catch (error) {
      receive.failWith(error);
      then();
      return;
    }
    const passOn = (done: number): void => {
      if (done === bytes || receive.hasEnded) {
        allocator.release(relay);
        then();
        return;
      }
      const piece = relay.span(0, Math.min(bytes - done, RELAY_BYTES));
      libc().memmove(piece.host, ring.host + slot + done, piece.bytes);
      receive.land(offset + done, piece, () => passOn(done + piece.bytes));
    };
    passOn(0);
  };
  return { ...ring, land };
}
