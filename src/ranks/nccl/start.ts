import { hasCode } from "../../base/errors.js";
import type { Meet } from "../meetings.js";
import type { Patience } from "../patience.js";
import type { Seat } from "../seat.js";
import { chosenHostId } from "../settings.js";
import { Communicator, newUniqueId } from "./communicator.js";

interface Attempt<Made> {
  readonly made?: Made;
  readonly problem?: string;
}

/** A communicator of all the ranks, or else the reason, the same on each, why they must do without NCCL. */
export async function startNccl(
  seat: Seat,
  meet: Meet,
  patience: Patience,
  flush: () => void,
): Promise<Communicator | string> {
  const { rank, size } = seat;
  const hostId = chosenHostId();
  if (hostId) process.env.NCCL_HOSTID ??= hostId;
  // Otherwise the first use of each algorithm blocks, and a rank blocked on another communicator would never come.
  process.env.NCCL_RUNTIME_CONNECT ??= "0";
  const [id] = await meet<Attempt<string>>(rank === 0 ? attempt(rank, () => newUniqueId(seat)) : {});
  if (id.problem) return id.problem;

  flush();
  const connect = () => attempt(rank, () => new Communicator(seat, "rank nccl", id.made as string, size, rank));
  const own = await patience.block("NCCL (NCCL_DEBUG=WARN may say why)", connect);
  let isAgreed = false;
  try {
    const problem = (await meet(own.problem)).find(Boolean);
    isAgreed = !problem;
    return problem ?? (own.made as Communicator);
  } finally {
    if (!isAgreed) own.made?.abort();
  }
}

function attempt<Made>(rank: number, make: () => Made): Attempt<Made> {
  try {
    return { made: make() };
  } catch (error) {
    if (!hasCode(error, "TRANSPORT")) throw error;
    return { problem: `NCCL did not start on rank ${rank}: ${error.message}` };
  }
}
