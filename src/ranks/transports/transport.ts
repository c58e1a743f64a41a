import type { Send } from "../parcel.js";
import type { RankRoute } from "../types.js";

/** One way for the bytes of a matched send to reach their receive. It speaks with its twin by messages of its own. */
export interface Transport {
  /** It needs the receiver's array to be in one piece on the world's device. */
  readonly isDirect: boolean;
  /** How it reaches that rank, if it does. */
  routeTo(rank: number): RankRoute | undefined;
  suits(send: Send): boolean;
  /** Both ends are ready. */
  carry(send: Send): void;
  /** Whether it would take the bytes out before the receiver is ready. */
  leavesEarly?(send: Send): boolean;
  /** Returns whether the bytes have set out, for which there may be no room. */
  carryEarly?(send: Send): boolean;
  /** Every parcel has ended. */
  close?(): void;
}
