import { KiB, MiB } from "../../base/text.js";
import { EXPORT_PAGE } from "../../memory/allocator.js";
import type { Span } from "../../memory/block.js";
import type { Slice } from "../../runtime/slice.js";
import type { Messages } from "../control/messages.js";
import type { Exchange } from "../exchange.js";
import type { Loans } from "../loans.js";
import type { Receive, Send } from "../parcel.js";
import { isAtHome } from "../seat.js";
import type { Survey } from "../survey.js";
import type { RankRoute } from "../types.js";
import type { Transport } from "./transport.js";

/** Below this, going through the host ahead of the receiver beats a handshake. */
const LEAST_BY_IPC = 64 * KiB;
/** Processes take turns on one GPU, at some 140 µs a turn, to copy within it. Copies to and from the host do not. */
const LEAST_BY_IPC_ON_ONE_GPU = 2 * MiB;

/** One copy from device to device, usually by the receiver: by its address between threads, else by CUDA IPC. */
export class DirectTransport implements Transport {
  readonly isDirect = true;

  constructor(
    private readonly exchange: Exchange,
    private readonly loans: Loans,
    private readonly survey: Survey,
  ) {
    exchange.seat.post.on("pull", (pull, from) => this.onPull(pull, from));
    exchange.seat.post.on("push", (push, from) => this.onPush(push, from));
    exchange.seat.post.on("pushed", ({ id }, from) => exchange.receiving(from, id)?.finish());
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
    return !this.survey.peers[peer].obstacle && this.canLend(array, peer);
  }

  carry(send: Send): void {
    // If one process makes the copies of both directions, the GPU need not switch to the other for them.
    const { isThread, sharesGpu } = this.survey.peers[send.peer];
    this.offerSource(send, sharesGpu && !isThread && this.exchange.seat.rank < send.peer);
  }

  private canLend(array: Slice, peer: number): boolean {
    if (!isAtHome(this.exchange.seat, array)) return false;
    const { isThread, sharesGpu } = this.survey.peers[peer];
    const [{ block, bytes }] = array.spans;
    const isWorthIpc = block.bytes >= EXPORT_PAGE && bytes >= (sharesGpu ? LEAST_BY_IPC_ON_ONE_GPU : LEAST_BY_IPC);
    return (isThread || isWorthIpc) && this.loans.canLend(block, !isThread);
  }

  private lend({ id, peer, array }: Send | Receive): Messages["push"] {
    const [{ block, offset }] = array.spans;
    return { id, offset, loan: this.loans.lend(block, [peer], !this.survey.peers[peer].isThread) };
  }

  /** The driver may run out of mappings, and the other ways need none here. */
  private borrow({ peer, array }: Send | Receive, { loan, offset }: Messages["push"]): Span | undefined {
    try {
      return this.loans.borrow(peer, loan, true).span(offset, array.byteLength);
    } catch {
      return undefined;
    }
  }

  private offerSource(send: Send, prefersPush: boolean): void {
    this.exchange.seat.post.send(send.peer, "pull", { ...this.lend(send), prefersPush });
  }

  private onPull(pull: Messages["pull"], from: number): void {
    const { post } = this.exchange.seat;
    const receive = this.exchange.receiving(from, pull.id);
    if (!receive) return;
    if (pull.prefersPush && this.canLend(receive.array, from)) {
      post.send(from, "push", this.lend(receive));
      return;
    }
    const source = this.borrow(receive, pull);
    if (source) receive.land(0, source, () => source.block.free?.());
    else post.send(from, "accept", { id: pull.id, direct: false });
  }

  private onPush(push: Messages["push"], to: number): void {
    const send = this.exchange.sending(to, push.id);
    if (!send) return;
    const target = this.borrow(send, push);
    if (!target) {
      this.offerSource(send, false);
      return;
    }
    send.load(0, target, (goesOn) => {
      if (goesOn) this.exchange.seat.post.send(to, "pushed", { id: push.id });
      target.block.free?.();
    });
  }
}
