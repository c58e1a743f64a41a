import { randomBytes } from "node:crypto";
import { FerryError } from "../base/errors.js";
import { currentAssignment, type Obituary } from "./assignment.js";
import { type Channel, Loopback } from "./control/channel.js";
import { makeJobFolder, removeJobFolders } from "./control/folder.js";
import { connectMesh } from "./control/mesh.js";
import { nameRanks } from "./control/messages.js";
import { MpiChannel } from "./mpi/channel.js";
import { detectMpiJob, type MpiJob } from "./mpi/launcher.js";
import { startMpi } from "./mpi/session.js";
import type { Patience } from "./patience.js";
import { hostId } from "./settings.js";
import { catchSignals, tidyIfCutShort } from "./tidy.js";

/** Who is in a world, and the channels to them. */
export interface Roll {
  readonly rank: number;
  /** By rank, a name that the ranks of one machine share. */
  readonly hosts: readonly string[];
  readonly data: unknown;
  readonly channels: readonly Channel[];
  readonly mpi: MpiChannel | undefined;
}

/** Some messages hold a number for each rank. */
const MOST_RANKS_IN_WORLD = 1024;

/** The first join of each rank makes one world, the second another, and so on. */
let joins = 0;
/** Those that this rank gave up on. The late ranks have yet to make them, so other tries must be for the same worlds. */
const missed = new Set<number>();

function nextGeneration(): number {
  const generation = Math.min(joins, ...missed);
  if (!missed.delete(generation)) joins++;
  return generation;
}

/** Finds the other ranks, however this one was started. */
export async function muster(patience: Patience): Promise<Roll> {
  const generation = nextGeneration();
  const assignment = currentAssignment();
  const job = assignment ? undefined : detectMpiJob();
  if (job && job.size > 1) return musterByMpi(job, generation, patience);
  const { rank = 0, size = 1, data, ended = [] } = assignment ?? {};
  const hosts = new Array<string>(size).fill("");
  try {
    const channels = await connectLocally(rank, hosts, assignment?.job ?? "", generation, patience, ended);
    return { rank, hosts, data, channels, mpi: undefined };
  } catch (error) {
    missed.add(generation);
    throw error;
  }
}

async function musterByMpi(job: MpiJob, generation: number, patience: Patience): Promise<Roll> {
  if (job.size > MOST_RANKS_IN_WORLD) {
    throw new FerryError(
      "UNSUPPORTED",
      `A world has at most ${MOST_RANKS_IN_WORLD} ranks, not ${job.size}. Start fewer.`,
    );
  }
  const someone = `some of the ${job.size} ranks`;
  const card = `${randomBytes(12).toString("hex")} ${hostId()}`;
  const session = await startMpi(job, patience, someone);
  const cards = await session.gather(card, () => patience.check(someone));
  const { rank } = session;
  const hosts = cards.map((text) => text.slice(text.indexOf(" ") + 1));
  const remote = [...hosts.keys()].filter((other) => hosts[other] !== hosts[rank]);
  const mpi = remote.length > 0 ? new MpiChannel(session, remote, generation) : undefined;
  const [secret] = cards[hosts.indexOf(hosts[rank])].split(" ");
  const channels = await connectLocally(rank, hosts, secret, generation, patience, []);
  session.local.push(...channels);
  return { rank, hosts, data: undefined, channels: mpi ? [...channels, mpi] : channels, mpi };
}

async function connectLocally(
  rank: number,
  hosts: readonly string[],
  job: string,
  generation: number,
  patience: Patience,
  ended: readonly Obituary[],
): Promise<Channel[]> {
  const peers = [...hosts.keys()].filter((other) => other !== rank && hosts[other] === hosts[rank]);
  if (peers.length === 0) return [new Loopback(rank)];
  const check = (missing: readonly number[]): void => {
    const [first] = ended;
    if (first) throw new FerryError("RANK_LOST", `Rank ${first.rank} ${first.how} before all ranks had joined.`);
    patience.check(nameRanks(missing));
  };
  const connect = () => connectMesh({ rank, peers, folder: makeJobFolder(job, generation), check });
  const releaseSignals = catchSignals();
  currentAssignment()?.report({ usesFolder: true });
  try {
    return [new Loopback(rank), ...(await tidyIfCutShort(() => removeJobFolders(job), connect))];
  } finally {
    currentAssignment()?.report({ usesFolder: false });
    await releaseSignals();
  }
}
