import type { MpiChannel } from "../mpi/channel.js";
import type { Seat } from "../seat.js";
import type { Survey } from "../survey.js";
import { type Crossing, RING_BYTES } from "./chunks.js";

/** Between machines each rank has a ring of its own, and MPI takes a slot's bytes to the same place in the other. */
export function mpiCrossing({ engine, post }: Seat, channel: MpiChannel, survey: Survey): Crossing {
  const newRing = () => engine.allocator.reservePinned(RING_BYTES, false);
  return {
    // A large MPI send ends only once it is received, so it would keep this rank polling for one that may never be.
    takesEarlyBytes: false,
    routeTo: () => ({ kind: "mpi", reason: `the ranks are on different machines, and ${survey.whyNotNccl}` }),
    ringTo: newRing,
    ringFrom: newRing,
    depart(slot, to) {
      channel.sendBytes(slot.host, slot.bytes, to);
      post.wake();
    },
    arrive: (slot, from, arrived) => channel.receiveBytes(slot.host, slot.bytes, from, arrived),
  };
}
