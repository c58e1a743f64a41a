import { hasCode } from "../base/errors.js";
import { containerId, processId } from "../memory/remote.js";
import type { Loans } from "./loans.js";
import type { Meet } from "./meetings.js";
import { nccl } from "./nccl/library.js";
import { offerSample, trySample } from "./sample.js";
import type { Seat } from "./seat.js";

const MOST_REASON_CHARACTERS = 500;

/** What this rank knows of another. Both come to the same view. */
export interface Peer {
  readonly isThread: boolean;
  readonly sharesGpu: boolean;
  /** Why the two cannot copy straight between their devices. */
  readonly obstacle: string | undefined;
}

/** What a rank says of itself. */
interface Card {
  readonly backend: string;
  readonly process: string;
  readonly container: string;
  readonly uuid: string;
  readonly peerAccess: boolean;
  readonly whyNotNccl: string | undefined;
}

/** The ranks whose samples one rank could not use, and why not for the first of them. */
interface Verdict {
  readonly ranks: number[];
  why?: string;
}

/** How each two ranks are placed, and what works between them. It is filled in as they join. */
export class Survey {
  peers: readonly Peer[] = [];
  spansContainers = false;
  hasOneBackend = true;
  /** Why some two ranks of the world cannot copy straight between their devices. */
  obstacle: string | undefined = undefined;
  whyNotNccl: string | undefined = "all ranks are on one machine";

  constructor(
    private readonly seat: Seat,
    private readonly hosts: readonly string[],
  ) {}

  get spansMachines(): boolean {
    return this.hosts.some((_, rank) => !this.isLocal(rank));
  }

  isLocal(rank: number): boolean {
    return this.hosts[rank] === this.hosts[this.seat.rank];
  }

  async take(meet: Meet, loans: Loans): Promise<void> {
    const { seat } = this;
    const cards = await meet(this.ownCard());
    const own = cards[seat.rank];
    const ranks = [...cards.keys()];
    const neighbours = ranks.filter((rank) => rank !== seat.rank && !this.knownObstacle(cards, seat.rank, rank));
    const isThread = (rank: number): boolean => cards[rank].process === own.process;

    const sample = await offerSample(seat, loans, neighbours, !neighbours.every(isThread));
    const verdict: Verdict = { ranks: [] };
    try {
      const offers = await meet(sample.offer);
      for (const rank of neighbours) {
        const why = await trySample(seat, loans, rank, cards[rank].uuid, offers[rank]);
        if (why) verdict.ranks.push(rank);
        verdict.why ??= why?.slice(0, MOST_REASON_CHARACTERS);
      }
      const verdicts = await meet(verdict);
      const obstacleOf = (a: number, b: number): string | undefined =>
        this.knownObstacle(cards, a, b) ?? foundObstacle(verdicts, Math.min(a, b), Math.max(a, b));
      this.peers = ranks.map((rank) => ({
        isThread: isThread(rank),
        sharesGpu: cards[rank].uuid === own.uuid,
        obstacle: obstacleOf(seat.rank, rank),
      }));
      for (const a of ranks) for (let b = 0; b < a; b++) this.obstacle ??= obstacleOf(a, b);
    } finally {
      sample.dispose();
    }
    this.hasOneBackend = cards.every((card) => card.backend === own.backend);
    this.spansContainers = ranks.some((rank) => this.isLocal(rank) && cards[rank].container !== own.container);
    if (this.spansMachines)
      this.whyNotNccl = cards.find((card) => card.whyNotNccl)?.whyNotNccl ?? this.gpuTakenTwice(cards);
  }

  private ownCard(): Card {
    const { engine, home } = this.seat;
    return {
      backend: engine.driver.backend,
      process: processId(),
      container: containerId(),
      uuid: home.gpu.uuid,
      peerAccess: engine.settings.peerAccess,
      whyNotNccl: this.spansMachines ? whyNotNcclHere(this.seat) : undefined,
    };
  }

  private knownObstacle(cards: readonly Card[], a: number, b: number): string | undefined {
    if (this.hosts[a] !== this.hosts[b]) return "the ranks are on different machines";
    if (cards[a].backend !== cards[b].backend) return "one rank has a GPU and another has CPU devices";
    return cards[a].peerAccess && cards[b].peerAccess
      ? undefined
      : "peer access is turned off by the peerAccess setting";
  }

  private gpuTakenTwice(cards: readonly Card[]): string | undefined {
    const stations = cards.map(({ uuid }, rank) => `${uuid} ${this.hosts[rank]}`);
    const second = stations.findIndex((station, rank) => stations.indexOf(station) < rank);
    return second < 0
      ? undefined
      : `NCCL refuses ranks that share a GPU, as ${stations.indexOf(stations[second])} and ${second} do`;
  }
}

function foundObstacle(verdicts: readonly Verdict[], lower: number, higher: number): string | undefined {
  const [user, owner] = verdicts[lower].ranks.includes(higher) ? [lower, higher] : [higher, lower];
  if (!verdicts[user].ranks.includes(owner)) return undefined;
  return `rank ${user} cannot use the device memory of rank ${owner}: ${verdicts[user].why}`;
}

function whyNotNcclHere({ engine, rank }: Seat): string | undefined {
  if (engine.driver.backend === "cpu") return `rank ${rank} has CPU devices, which NCCL cannot serve`;
  if (engine.settings.isolate) return `rank ${rank} isolates its devices, while NCCL needs a GPU's primary context`;
  try {
    nccl();
    return undefined;
  } catch (error) {
    if (!hasCode(error, "MISSING_LIBRARY")) throw error;
    return `rank ${rank} lacks NCCL. ${error.message}`;
  }
}
