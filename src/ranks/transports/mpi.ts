import { addressOf } from "../../base/native.js";
import type { MpiChannel } from "../mpi/channel.js";
import type { Seat } from "../seat.js";
import type { Survey } from "../survey.js";
import type { Crossing } from "./chunks.js";
import { openInlet } from "./inlet.js";
import { RING_BYTES } from "./outlet.js";

/** Between machines each rank has a ring of its own, and MPI takes a slot's bytes to the same place in the other. */
export function mpiCrossing(seat: Seat, channel: MpiChannel, survey: Survey): Crossing {
  const { engine, post } = seat;
  const pinnedRing = (bytes: number) => engine.allocator.reservePinned(bytes, false);
  // Every send must be received somewhere, or the next receive would get its bytes.
  const plainRing = () => {
    const memory = Buffer.alloc(RING_BYTES);
    return { memory, host: addressOf(memory), bytes: RING_BYTES, close() {} };
  };
  return {
    // A large MPI send ends only once it is received, so it would keep this rank polling for one that may never be.
    takesEarlyBytes: false,
    routeTo: () => ({ kind: "mpi", reason: `the ranks are on different machines, and ${survey.whyNotNccl}` }),
    ringTo: (_, bytes) => pinnedRing(bytes),
    ringFrom: () => openInlet(seat, () => pinnedRing(RING_BYTES), plainRing),
    depart(slot, to) {
      channel.sendBytes(slot.host, slot.bytes, to);
      post.wake();
    },
    arrive: (host, bytes, from, arrived) => channel.receiveBytes(host, bytes, from, arrived),
  };
}
