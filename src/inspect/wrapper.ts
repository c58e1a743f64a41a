import type { Command, Context, Gpu, Graph, GraphNode } from "../driver/command.js";
import type { Backend, Driver, Event, HostMapping, Note, Stream } from "../driver/driver.js";

/** Passes every call on, so that a subclass holds only the calls it watches. */
export class DriverWrapper implements Driver {
  readonly backend: Backend;
  readonly version: string;
  readonly gpus: readonly Gpu[];

  constructor(protected readonly inner: Driver) {
    this.backend = inner.backend;
    this.version = inner.version;
    this.gpus = inner.gpus;
  }

  openContext(gpu: Gpu, primary: boolean): Context {
    return this.inner.openContext(gpu, primary);
  }

  closeContext(context: Context): void {
    this.inner.closeContext(context);
  }

  freeBytes(context: Context): number {
    return this.inner.freeBytes(context);
  }

  enablePeer(context: Context, peer: Context): string | undefined {
    return this.inner.enablePeer(context, peer);
  }

  disablePeer(context: Context, peer: Context): void {
    this.inner.disablePeer(context, peer);
  }

  allocate(context: Context, bytes: number, exportable: boolean): number {
    return this.inner.allocate(context, bytes, exportable);
  }

  free(context: Context, address: number): void {
    this.inner.free(context, address);
  }

  allocatePinned(context: Context, bytes: number, writeCombined: boolean): HostMapping {
    return this.inner.allocatePinned(context, bytes, writeCombined);
  }

  freePinned(context: Context, mapping: HostMapping): void {
    this.inner.freePinned(context, mapping);
  }

  registerHost(context: Context, host: number, bytes: number): HostMapping {
    return this.inner.registerHost(context, host, bytes);
  }

  unregisterHost(context: Context, mapping: HostMapping): void {
    this.inner.unregisterHost(context, mapping);
  }

  adopt(context: Context, address: number, bytes: number, kind: "device" | "pinned"): () => void {
    return this.inner.adopt(context, address, bytes, kind);
  }

  exportMemory(context: Context, address: number): Uint8Array {
    return this.inner.exportMemory(context, address);
  }

  importMemory(context: Context, handle: Uint8Array): number {
    return this.inner.importMemory(context, handle);
  }

  closeImport(context: Context, address: number): void {
    this.inner.closeImport(context, address);
  }

  createStream(context: Context, device: number, name: string): Stream {
    return this.inner.createStream(context, device, name);
  }

  destroyStream(stream: Stream): void {
    this.inner.destroyStream(stream);
  }

  enqueue(stream: Stream, command: Command, note?: Note): void {
    this.inner.enqueue(stream, command, note);
  }

  stamp(stream: Stream, address: number, value: number): void {
    this.inner.stamp(stream, address, value);
  }

  createEvent(context: Context, timed: boolean): Event {
    return this.inner.createEvent(context, timed);
  }

  destroyEvent(event: Event): void {
    this.inner.destroyEvent(event);
  }

  record(stream: Stream, event: Event, note?: Note): void {
    this.inner.record(stream, event, note);
  }

  wait(stream: Stream, event: Event, note?: Note): void {
    this.inner.wait(stream, event, note);
  }

  query(event: Event): boolean {
    return this.inner.query(event);
  }

  elapsedMs(start: Event, end: Event): number {
    return this.inner.elapsedMs(start, end);
  }

  advance(): void {
    this.inner.advance();
  }

  createGraph(nodes: readonly GraphNode[]): Graph {
    return this.inner.createGraph(nodes);
  }

  destroyGraph(graph: Graph): void {
    this.inner.destroyGraph(graph);
  }

  close(): void {
    this.inner.close();
  }
}
