import type { Context, Gpu } from "../driver/command.js";
import type { Driver } from "../driver/driver.js";

/** A logical device: a GPU, and a context on it that is made at first use. */
export class Place {
  private opened: Context | undefined = undefined;

  constructor(
    readonly index: number,
    readonly gpu: Gpu,
    /** The index of the first device that has the same context. */
    readonly contextIndex: number,
    private readonly openContext: () => Context,
  ) {}

  get context(): Context {
    this.opened ??= this.openContext();
    return this.opened;
  }

  get inUse(): boolean {
    return this.opened !== undefined;
  }

  toString(): string {
    return `device ${this.index} (${this.gpu.name})`;
  }
}

/** The logical devices of a runtime. Those on one GPU share its primary context, unless they are isolated. */
export class Places {
  readonly all: readonly Place[];
  private readonly contexts = new Map<number, Context>();

  constructor(
    private readonly driver: Driver,
    gpus: readonly Gpu[],
    readonly isolated: boolean,
  ) {
    this.all = gpus.map((gpu, index) => {
      const contextIndex = isolated ? index : gpus.indexOf(gpu);
      return new Place(index, gpu, contextIndex, () => this.open(gpu, contextIndex));
    });
  }

  /** For work that any device can do. One that is in use already spares another GPU a context. */
  get handy(): Place {
    return this.all.find((place) => place.inUse) ?? this.all[0];
  }

  close(keep: ReadonlySet<Context>): void {
    for (const context of this.contexts.values()) if (!keep.has(context)) this.driver.closeContext(context);
    this.contexts.clear();
  }

  private open(gpu: Gpu, key: number): Context {
    const context = this.contexts.get(key) ?? this.driver.openContext(gpu, !this.isolated);
    this.contexts.set(key, context);
    return context;
  }
}
