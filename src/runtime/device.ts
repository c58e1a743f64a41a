import type { DType, DTypeOf, TypedArray } from "../base/dtype.js";
import type { Place } from "../memory/place.js";
import { deviceArray, outlineOf, uploaded, zeroed } from "./allocate.js";
import { checkOptions } from "./arguments.js";
import type { Engine } from "./engine.js";
import type { AllocOptions, ArrayOptions, Device, FerryArray, Shape, WaitOptions } from "./types.js";
import { wrap } from "./wrap.js";

export class LogicalDevice implements Device {
  readonly index: number;
  readonly name: string;
  readonly uuid: string;
  readonly #engine: Engine;
  readonly #place: Place;

  constructor(engine: Engine, place: Place) {
    this.index = place.index;
    this.name = place.gpu.name;
    this.uuid = place.gpu.uuid;
    this.#engine = engine;
    this.#place = place;
  }

  /** For the layers above. */
  static engineOf(device: LogicalDevice): Engine {
    return device.#engine;
  }

  memory(): { free: number; total: number } {
    this.#engine.checkOpen("memory");
    return { free: this.#engine.driver.freeBytes(this.#place.context), total: this.#place.gpu.totalBytes };
  }

  alloc<T extends DType>(type: T, shape: Shape, given?: AllocOptions): FerryArray<T> {
    const engine = this.#engine;
    engine.enterLive("alloc");
    const options = checkOptions(given, "alloc", ["label", "shared"]);
    return zeroed(deviceArray(engine, this.#place, outlineOf(engine, type, shape, options), options));
  }

  upload<A extends TypedArray>(
    source: A,
    given?: AllocOptions & WaitOptions & { readonly shape?: Shape },
  ): Promise<FerryArray<DTypeOf<A>>> {
    const engine = this.#engine;
    return engine.waiting("upload", () => {
      const options = checkOptions(given, "upload", ["label", "shared", "shape", "signal"]);
      return uploaded(engine, source, options, (outline) => deviceArray(engine, this.#place, outline, options));
    });
  }

  wrap<T extends DType>(pointer: bigint | number, type: T, shape: Shape, given?: ArrayOptions): FerryArray<T> {
    const engine = this.#engine;
    engine.checkOpen("wrap");
    return wrap(engine, this.#place, pointer, outlineOf(engine, type, shape, checkOptions(given, "wrap", ["label"])));
  }
}
