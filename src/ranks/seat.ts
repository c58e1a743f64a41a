import type { Place } from "../memory/place.js";
import type { Engine } from "../runtime/engine.js";
import type { Slice } from "../runtime/slice.js";
import type { Post } from "./control/post.js";

/** One rank's place in a world: what all the parts of that world work with. */
export interface Seat {
  readonly engine: Engine;
  readonly post: Post;
  readonly rank: number;
  readonly size: number;
  /** The world's device. */
  readonly home: Place;
}

/** Paths to other ranks are proved, and NCCL is set up, for the context of the world's device alone. */
export function isAtHome({ home }: Seat, { spans }: Slice): boolean {
  return spans.length === 1 && spans[0].block.place?.context === home.context;
}
