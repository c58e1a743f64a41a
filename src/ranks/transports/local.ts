import type { Exchange } from "../exchange.js";
import type { Transport } from "./transport.js";

/** From a rank to itself. */
export function localTransport(exchange: Exchange): Transport {
  const { rank } = exchange.seat;
  return {
    isDirect: false,
    routeTo: (peer) => (peer === rank ? { kind: "local", reason: "it is this rank itself" } : undefined),
    suits: (send) => send.peer === rank,
    carry(send) {
      const receive = exchange.receiving(rank, send.id);
      let offset = 0;
      for (const span of send.array.spans) {
        receive?.land(offset, span, () => {});
        offset += span.bytes;
      }
    },
  };
}
