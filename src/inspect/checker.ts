import type { Extent } from "../base/address-map.js";
import { FerryError, hasCode } from "../base/errors.js";
import type { Command, Context, Footprint, Graph, GraphNode } from "../driver/command.js";
import type { Driver, Event, HostMapping, Inspector, Note, Stream } from "../driver/driver.js";
import { checkDeclared, checkGraph, checkPairs } from "./graph-check.js";
import { Lifetimes } from "./lifetimes.js";
import { type HostOperation, type Operation, Order } from "./order.js";
import { describeBytes, describeOperation, raceError, suggestFix } from "./report.js";
import { type IsBefore, Shadow } from "./shadow.js";
import { DriverWrapper } from "./wrapper.js";

/**
 * Throws "RACE" or "USE_AFTER_FREE" from the call that would cause one, however the run would have turned out.
 * It goes outside the tracer, whose own queries would otherwise count as the program's waiting.
 */
export function withChecker(driver: Driver): Driver {
  return new Checker(driver);
}

class Checker extends DriverWrapper implements Inspector {
  readonly inspector: Inspector = this;
  private readonly order = new Order();
  private readonly shadow = new Shadow<Operation>(this.order.isFinished);
  private readonly lifetimes = new Lifetimes();
  private readonly graphs = new WeakMap<Graph, Footprint>();

  hostAccess(footprint: Footprint, note: Note | undefined): () => void {
    const operation: HostOperation = { note, running: true };
    this.check(operation, footprint, this.order.isFinished);
    this.shadow.add(operation, footprint, this.order.isFinished);
    const stopInner = this.inner.inspector?.hostAccess(footprint, note);
    return () => {
      operation.running = false;
      stopInner?.();
    };
  }

  override enqueue(stream: Stream, command: Command, note?: Note): void {
    const operation = this.order.propose(stream, command.kind, note);
    const isBefore = this.order.before(stream);
    const name = () => describeOperation(operation);
    checkPairs(command, name);
    const touched = command.kind === "replay" ? this.graphs.get(command.graph) : undefined;
    if (touched !== undefined) checkDeclared(command, touched, name);
    this.check(operation, command, isBefore);

    this.inner.enqueue(stream, command, note);
    this.shadow.add(operation, command, isBefore);
    this.order.commit(operation);
  }

  override record(stream: Stream, event: Event, note?: Note): void {
    this.inner.record(stream, event, note);
    this.order.record(stream, event, note);
  }

  override wait(stream: Stream, event: Event, note?: Note): void {
    this.inner.wait(stream, event, note);
    this.order.wait(stream, event, note);
  }

  override query(event: Event): boolean {
    const reached = this.inner.query(event);
    if (reached) this.order.hostSaw(event);
    return reached;
  }

  override destroyStream(stream: Stream): void {
    this.inner.destroyStream(stream);
    this.order.retire(stream);
  }

  override createGraph(nodes: readonly GraphNode[]): Graph {
    const touched = checkGraph(nodes);
    const graph = this.inner.createGraph(nodes);
    this.graphs.set(graph, touched);
    return graph;
  }

  override allocate(context: Context, bytes: number, exportable: boolean): number {
    const address = this.inner.allocate(context, bytes, exportable);
    this.lifetimes.allocated(address, bytes);
    return address;
  }

  override allocatePinned(context: Context, bytes: number, writeCombined: boolean): HostMapping {
    const mapping = this.inner.allocatePinned(context, bytes, writeCombined);
    this.lifetimes.allocated(mapping.address, bytes);
    return mapping;
  }

  override registerHost(context: Context, host: number, bytes: number): HostMapping {
    const mapping = this.inner.registerHost(context, host, bytes);
    this.lifetimes.allocated(mapping.address, bytes);
    return mapping;
  }

  override importMemory(context: Context, handle: Uint8Array): number {
    const address = this.inner.importMemory(context, handle);
    this.lifetimes.imported(address);
    return address;
  }

  override adopt(context: Context, address: number, bytes: number, kind: "device" | "pinned"): () => void {
    const release = this.inner.adopt(context, address, bytes, kind);
    const extent = { address, bytes };
    this.lifetimes.adopt(extent);
    return () => {
      if (this.lifetimes.disown(extent)) this.release(context, extent);
      release();
    };
  }

  override free(context: Context, address: number): void {
    this.release(context, this.lifetimes.allocationAt(address));
    this.inner.free(context, address);
  }

  override freePinned(context: Context, mapping: HostMapping): void {
    this.release(context, this.lifetimes.allocationAt(mapping.address));
    this.inner.freePinned(context, mapping);
  }

  override unregisterHost(context: Context, mapping: HostMapping): void {
    this.release(context, this.lifetimes.allocationAt(mapping.address));
    this.inner.unregisterHost(context, mapping);
  }

  override closeImport(context: Context, address: number): void {
    this.release(context, this.lifetimes.allocationAt(address));
    this.inner.closeImport(context, address);
  }

  private check(operation: Operation, footprint: Footprint, isBefore: IsBefore<Operation>): void {
    const isFreed = (extent: Extent) => !this.lifetimes.use(extent);
    const freed = footprint.reads.find(isFreed) ?? footprint.writes.find(isFreed);
    if (freed !== undefined) {
      const message = `${describeOperation(operation)} uses ${describeBytes(freed)}, which have been freed.`;
      throw new FerryError("USE_AFTER_FREE", `${message} Free memory only after its last use.`);
    }
    const conflict = this.shadow.findConflict(operation, footprint, isBefore);
    if (conflict === undefined) return;
    throw raceError(conflict, describeOperation, suggestFix(conflict.earlier.operation, operation));
  }

  private release(context: Context, extent: Extent | undefined): void {
    if (extent === undefined) return;
    const pending = this.shadow.findUnordered(extent, true, this.order.isFinished);
    if (pending !== undefined && !this.isLost(context)) {
      throw new FerryError(
        "USE_AFTER_FREE",
        `Memory is being freed while ${describeOperation(pending.operation)} may still use ` +
          `${describeBytes(pending.region)}. Wait for that work first.`,
      );
    }
    this.lifetimes.free(extent);
  }

  /** Work on a lost device never finishes, and its memory must still be given back. */
  private isLost(context: Context): boolean {
    try {
      this.inner.freeBytes(context);
      return false;
    } catch (error) {
      return hasCode(error, "DEVICE_LOST");
    }
  }
}
