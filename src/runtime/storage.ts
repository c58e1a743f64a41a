import type { Span } from "../memory/block.js";
import type { Watch } from "../memory/history.js";
import type { Place } from "../memory/place.js";
import { stopWatching, watchOwner } from "./collector.js";

/**
 * Rows that one device owns and another mirrors in its halo. It is stale once its source has been written. Between
 * devices with no path there are two: one into a mailbox of pinned memory, and one out of it.
 */
export interface Stripe extends Watch {
  readonly source: Span;
  readonly target: Span;
  /** Where the rows are in the whole array, in bytes. */
  readonly start: number;
}

/** One device's share of a sharded array. */
export interface Shard {
  readonly place: Place;
  readonly firstRow: number;
  readonly rows: number;
  /** Its own rows. A shard with no bytes has no memory. */
  readonly own: Span | undefined;
  /** Its own rows, with the halo on either side. */
  readonly padded: Span | undefined;
  readonly outgoing: Stripe[];
}

/** Which rows each device owns, and which it mirrors. */
export interface Layout {
  readonly shards: readonly Shard[];
  /** Those out of mailboxes come last. */
  readonly stripes: readonly Stripe[];
  readonly rowBytes: number;
  readonly halo: number;
  readonly periodic: boolean;
}

/** The hold on an array's memory. It is apart from the array so that the garbage collector can end it. */
export class Lease {
  disposed = false;
  private holders = 1;

  constructor(private readonly release: () => void) {}

  /** Keeps the memory past `dispose`, until `drop`. */
  hold(): void {
    this.holders++;
  }

  drop(): void {
    if (--this.holders === 0) this.release();
  }

  dispose(): void {
    if (this.disposed) return;
    this.disposed = true;
    stopWatching(this);
    this.drop();
  }
}

/** The memory behind an array and all its views. */
export class Storage {
  readonly byteLength: number;

  /** `spans` are its bytes, in order. */
  constructor(
    readonly spans: readonly Span[],
    readonly lease: Lease,
    readonly label: string | undefined,
    readonly layout: Layout | undefined = undefined,
  ) {
    this.byteLength = spans.reduce((total, span) => total + span.bytes, 0);
    watchOwner(this, lease, this.byteLength);
  }
}
