import { FerryError } from "../base/errors.js";
import { floorToPowerOfTwo } from "../base/numbers.js";
import type { Graph } from "../driver/command.js";
import { NO_SPANS, type Span } from "../memory/block.js";
import { graphNodes, joinSpans } from "../schedule/graph.js";
import type { Lane } from "../schedule/lane.js";
import { commandOperation, Operation } from "../schedule/operation.js";
import type { BytesByRoute } from "../transfer/route.js";
import { noBytes } from "../transfer/transfers.js";
import { checkCount, checkFunction, checkSynchronous } from "./arguments.js";
import type { Engine } from "./engine.js";
import { markFresh, refreshHalos } from "./halo.js";
import type { MissRecord } from "./miss-records.js";
import { Recorder } from "./recorder.js";
import type { Recording } from "./types.js";

/** A long replay is unrolled into graphs of about this many nodes: the gap between two graphs then hardly counts. */
const NODES_PER_GRAPH = 384;

export function record(engine: Engine, queue: () => void): Recording {
  checkFunction(queue, "record");
  const { scheduler, transfers } = engine;
  const recorder = new Recorder();
  const replayer = new Replayer(engine, recorder);
  const { bytesByRoute } = transfers;
  [engine.recorder, scheduler.draft, transfers.bytesByRoute] = [recorder, recorder, replayer.bytesByRoute];
  try {
    checkSynchronous(queue(), "record");
    refreshHalos(transfers, recorder.layouts);
  } catch (error) {
    replayer.release();
    throw error;
  } finally {
    [engine.recorder, scheduler.draft, transfers.bytesByRoute] = [undefined, undefined, bytesByRoute];
    recorder.restoreHalos();
  }
  return new RecordingHandle(replayer);
}

const collected = new FinalizationRegistry<Replayer>((replayer) => replayer.release());

/** Holds nothing itself, so that the garbage collector can end the recording. */
class RecordingHandle implements Recording {
  readonly #replayer: Replayer;

  constructor(replayer: Replayer) {
    this.#replayer = replayer;
    collected.register(this, replayer);
  }

  replay(times: number = 1): void {
    this.#replayer.replay(times);
  }

  dispose(): void {
    this.#replayer.release();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

class Replayer {
  readonly bytesByRoute: BytesByRoute = noBytes();
  /** By the number of rounds in each. */
  private readonly graphs = new Map<number, Graph>();
  private footprint: { readonly reads: Span[]; readonly writes: Span[] } | undefined = undefined;
  private latest: { readonly operation: Operation; readonly report: MissRecord | undefined } | undefined = undefined;
  private released = false;

  constructor(
    private readonly engine: Engine,
    private readonly recorder: Recorder,
  ) {}

  replay(times: number): void {
    const { engine, recorder } = this;
    engine.enterLive("replay");
    checkCount(times, "The number of replays");
    if (this.released) throw new FerryError("DISPOSED", "This recording has been disposed. Record it again.");
    if (times === 0 || recorder.operations.length === 0) return;
    refreshHalos(engine.transfers, recorder.layouts);
    const mostRounds = floorToPowerOfTwo(Math.max(1, NODES_PER_GRAPH / recorder.operations.length));
    for (let left = times; left > 0; ) {
      const rounds = Math.min(mostRounds, floorToPowerOfTwo(left));
      this.queueGraph(rounds);
      left -= rounds;
      engine.scheduler.makeRoom();
    }
    for (const layout of recorder.layouts) markFresh(layout.stripes);
    for (const kind in this.bytesByRoute) {
      engine.transfers.bytesByRoute[kind as keyof BytesByRoute] +=
        times * this.bytesByRoute[kind as keyof BytesByRoute];
    }
  }

  release(): void {
    const { engine, recorder } = this;
    if (this.released || engine.isClosed) return;
    this.released = true;
    for (const lease of recorder.leases) lease.drop();
    for (const block of recorder.scratch) engine.allocator.release(block);
    const last = new Operation(NO_SPANS, NO_SPANS, "none");
    if (this.latest) last.follow(this.latest.operation);
    last.onRetire = () => {
      this.destroyGraphs();
      recorder.missCell?.pointAt(recorder.missCell);
      recorder.missCell?.check();
    };
    engine.scheduler.addLive(last);
  }

  private queueGraph(rounds: number): void {
    const { operations, compilations, missCell } = this.recorder;
    const { scheduler } = this.engine;
    const lane = scheduler.lanes.of((operations[0].lane as Lane).place, "compute");
    this.footprint ??= {
      reads: joinSpans([...operations.flatMap((each) => each.reads), ...(missCell ? [missCell.cell] : [])]),
      writes: joinSpans(operations.flatMap((each) => each.writes)),
    };
    const report = missCell && this.chooseReport(missCell, lane);
    const graphOf = (): Graph => this.graphOf(rounds);
    const command = {
      kind: "replay" as const,
      ...this.footprint,
      // Made at submission, by when its kernels have compiled.
      get graph(): Graph {
        return graphOf();
      },
    };
    const operation = commandOperation(command, { parts: operations, times: rounds }, lane);
    for (const compilation of compilations) operation.follow(compilation);
    if (this.latest) operation.follow(this.latest.operation);
    operation.verdict = report;
    this.latest = { operation, report };
    scheduler.add(operation);
  }

  /** A graph's kernels always use one cell. Pointing it elsewhere keeps one replay's miss from blaming another. */
  private chooseReport(missCell: MissRecord, lane: Lane): MissRecord {
    const { latest, recorder } = this;
    const { scheduler, missRecords } = this.engine;
    const isRunning = latest !== undefined && !latest.operation.retired;
    // With nothing queued between two replays, nobody can tell which of them missed.
    if (isRunning && latest.report && latest.operation.serial === scheduler.serial) return latest.report.use(recorder);
    const report = missRecords.take(recorder);
    if (isRunning) {
      const [low, high] = [report.reportAddress % 2 ** 32, Math.floor(report.reportAddress / 2 ** 32)];
      scheduler.add(
        commandOperation({ kind: "fill", reads: NO_SPANS, writes: [missCell.cell], low, high }, "none", lane),
      );
    } else {
      missCell.pointAt(report);
    }
    return report;
  }

  private graphOf(rounds: number): Graph {
    const graph =
      this.graphs.get(rounds) ?? this.engine.driver.createGraph(graphNodes(this.recorder.operations, rounds));
    this.graphs.set(rounds, graph);
    this.engine.atClose.add(this.destroyGraphs);
    return graph;
  }

  private readonly destroyGraphs = (): void => {
    for (const graph of this.graphs.values()) this.engine.driver.destroyGraph(graph);
    this.graphs.clear();
    this.engine.atClose.delete(this.destroyGraphs);
  };
}
