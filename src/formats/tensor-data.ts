import type { FerryError } from "../base/errors.js";
import { KiB, MiB } from "../base/text.js";
import type { Note } from "../driver/driver.js";
import type { Span } from "../memory/block.js";
import type { Place } from "../memory/place.js";
import type { Engine } from "../runtime/engine.js";
import type { Slice } from "../runtime/slice.js";
import type { Operation } from "../schedule/operation.js";
import { failureOf } from "../schedule/outcome.js";
import { type Direction, Outside } from "../transfer/outside.js";

/** An array, and where its bytes are in a file. */
export interface Placed {
  readonly array: Slice;
  readonly offset: number;
}

/** Spans, each with its offset, within one range of the file. */
interface Run {
  readonly begin: number;
  end: number;
  readonly pieces: { readonly span: Span; readonly offset: number }[];
}

/** Resolves when a transfer is over, with its failure if it has one. */
type Moved = Promise<FerryError | undefined>;

/** One transfer between spans and the file's bytes from `offset` on. */
type Move = (offset: number, spans: Span[]) => Moved;

/** A transfer of its own would cost a piece like this more than its bytes do. */
const SMALL_BYTES = 256 * KiB;
const BATCH_BYTES = 16 * MiB;

/** Copies between files and arrays, for one call that has its turn and so need not wait for other users of the files. */
export class TensorMover {
  private readonly call: string;
  /** For the runtimes that wait for the call, and so take its work even while they are closing. */
  private readonly notes: Map<Engine, Note | undefined>;

  constructor(
    private readonly direction: Direction,
    engines: readonly Engine[],
  ) {
    this.call = direction === "in" ? "load" : "save";
    this.notes = new Map(engines.map((engine) => [engine, engine.noteOf(this.call)]));
  }

  enter(engine: Engine): void {
    if (!this.notes.has(engine)) engine.enterLive(this.call);
    // A runtime that is lost waits for the call no longer, and may have closed.
    if (engine.scheduler.lost) throw engine.scheduler.lost;
    engine.scheduler.beginCall();
    engine.scheduler.note = this.notes.get(engine);
  }

  /**
   * Queues the copies for arrays that are listed in the file's order. Settles once they are all over, with the first
   * failure if there is one, so that the caller can then clean up.
   */
  async move(path: string, tensors: readonly Placed[]): Promise<void> {
    const { direction } = this;
    const moves: Moved[] = [];
    try {
      for (const engine of new Set(tensors.map(({ array }) => array.engine))) {
        const outside = new Outside(engine.transfers, false);
        const move: Move = (offset, spans) =>
          failureOf(engine.scheduler, outside.file(direction, spans, path, offset).at(-1) as Operation);
        const own = tensors.filter(({ array }) => array.engine === engine);
        for (const [run, batchOn] of runsOf(direction, own)) {
          this.enter(engine);
          const spans = run.pieces.map(({ span }) => span);
          const isBatch = batchOn !== undefined && spans.length > 1;
          moves.push(isBatch ? moveBatch(engine, direction, move, run, batchOn) : move(run.begin, spans));
        }
      }
    } finally {
      await Promise.all(moves);
    }
    const failure = (await Promise.all(moves)).find(Boolean);
    if (failure) throw failure;
  }
}

/** Small pieces form batches, by device. Other pieces that follow each other form one transfer. */
function runsOf(direction: Direction, tensors: readonly Placed[]): Map<Run, Place | undefined> {
  const runs = new Map<Run, Place | undefined>();
  const latest = new Map<Place | undefined, Run>();
  for (let { array, offset } of tensors) {
    for (const span of array.spans) {
      const batchOn = span.bytes <= SMALL_BYTES ? span.block.place : undefined;
      // A batch may read bytes that it has no use for, but must not write any.
      const gap = batchOn && direction === "in" ? SMALL_BYTES : 0;
      let run = latest.get(batchOn);
      if (!run || offset > run.end + gap || (batchOn && run.end - run.begin >= BATCH_BYTES)) {
        run = { begin: offset, end: offset, pieces: [] };
        latest.set(batchOn, run);
        runs.set(run, batchOn);
      }
      run.pieces.push({ span, offset });
      offset += span.bytes;
      run.end = offset;
    }
  }
  return runs;
}

/** One transfer between the file and a block on the device, and one launch between that and the pieces. */
function moveBatch(engine: Engine, direction: Direction, move: Move, run: Run, place: Place): Moved {
  const { allocator, transfers } = engine;
  const block = allocator.device(place, run.end - run.begin);
  try {
    const pieces = run.pieces.map(({ span }) => span);
    const images = run.pieces.map(({ span, offset }) => block.span(offset - run.begin, span.bytes));
    if (direction === "out") transfers.copyAll(images, pieces);
    const moved = move(run.begin, [block.span(0, run.end - run.begin)]);
    if (direction === "in") transfers.copyAll(pieces, images);
    return moved;
  } finally {
    allocator.release(block);
  }
}
