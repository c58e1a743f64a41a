import { KiB, MiB } from "../../base/text.js";
import { EXPORT_PAGE } from "../../memory/allocator.js";
import type { Block } from "../../memory/block.js";
import type { Messages } from "../control/messages.js";
import type { Exchange } from "../exchange.js";
import type { Loans } from "../loans.js";
import type { Send } from "../parcel.js";
import { isAtHome } from "../seat.js";
import type { Survey } from "../survey.js";
import type { RankRoute } from "../types.js";
import type { Transport } from "./transport.js";

/** Below this, going through the host ahead of the receiver beats a handshake. */
const LEAST_BY_IPC = 64 * KiB;
/** Processes take turns on one GPU, at some 140 µs a turn, to copy within it. Copies to and from the host do not. */
const LEAST_BY_IPC_ON_ONE_GPU = 2 * MiB;

/** The receiver copies straight from the sender's device memory: by its address between threads, else by CUDA IPC. */
export class PullTransport implements Transport {
  readonly isDirect = true;

  constructor(
    private readonly exchange: Exchange,
    private readonly loans: Loans,
    private readonly survey: Survey,
  ) {
    exchange.seat.post.on("pull", (pull, from) => this.onPull(pull, from));
  }

  routeTo(rank: number): RankRoute | undefined {
    const { isThread, obstacle } = this.survey.peers[rank];
    if (obstacle) return undefined;
    return isThread
      ? {
          kind: "thread",
          reason: "the ranks are threads of one process, and test bytes crossed intact by a plain copy",
        }
      : { kind: "ipc", reason: "the ranks share a machine, and test bytes crossed intact by CUDA IPC" };
  }

  suits({ peer, array }: Send): boolean {
    const { isThread, sharesGpu, obstacle } = this.survey.peers[peer];
    const [{ block, bytes }] = array.spans;
    if (obstacle || !isAtHome(this.exchange.seat, array)) return false;
    const isWorthIpc = block.bytes >= EXPORT_PAGE && bytes >= (sharesGpu ? LEAST_BY_IPC_ON_ONE_GPU : LEAST_BY_IPC);
    return (isThread || isWorthIpc) && this.loans.canLend(block, !isThread);
  }

  carry({ peer, id, array }: Send): void {
    const [{ block, offset }] = array.spans;
    const loan = this.loans.lend(block, [peer], !this.survey.peers[peer].isThread);
    this.exchange.seat.post.send(peer, "pull", { id, loan, offset });
  }

  private onPull({ id, loan, offset }: Messages["pull"], from: number): void {
    const receive = this.exchange.receiving(from, id);
    if (!receive) return;
    let block: Block;
    try {
      block = this.loans.borrow(from, loan, true);
    } catch {
      // The driver may run out of mappings, and the way through the host needs none.
      this.exchange.seat.post.send(from, "accept", { id, direct: false });
      return;
    }
    receive.land(0, block.span(offset, receive.array.byteLength), () => block.free?.());
  }
}
