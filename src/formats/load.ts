import { asFerryError } from "../base/errors.js";
import { show } from "../base/text.js";
import { deviceArray, outlineOf, shardedArray } from "../runtime/allocate.js";
import { checkSignal, invalid, signalOf } from "../runtime/arguments.js";
import type { ArrayView } from "../runtime/array.js";
import { LogicalDevice } from "../runtime/device.js";
import { checkPath } from "../runtime/read-write.js";
import type { Device, FerryArray, WaitOptions } from "../runtime/types.js";
import { abortable } from "../schedule/outcome.js";
import { readCheckpoint } from "./checkpoint.js";
import { arrayShape, dtypes } from "./dtypes.js";
import type { Header, Metadata, TensorHeader } from "./header.js";
import { moveTensors, type Placed } from "./tensor-data.js";
import { inTurn } from "./turns.js";

/** A device, or devices to shard the first axis over. */
export type Destination = Device | readonly Device[];

/** One destination for all tensors, or a function that gives each its own, or `undefined` to skip it. */
export type Placement = Destination | ((name: string, header: TensorHeader) => Destination | undefined);

/** Arrays by name, in the order of their data. */
export interface Tensors extends Map<string, FerryArray> {
  readonly metadata: Metadata;
}

/** The shape in the file, which that of a packed array does not always reveal. */
export const loadedShapes = new WeakMap<FerryArray, readonly number[]>();

/** Describes a file, an index or a model's folder, and reads none of its data. */
export async function readHeader(path: string | URL): Promise<Header> {
  const name = checkPath(path);
  return inTurn(name, false, () => readCheckpoint(name));
}

/** Loads a safetensors file, an index with its files, or a model's folder, straight to devices. */
export async function load(path: string | URL, placement: Placement, options?: WaitOptions): Promise<Tensors> {
  const name = checkPath(path);
  const signal = signalOf(options, "load");
  if (typeof placement !== "function") firstDeviceOf(placement, "The placement of load");
  const loading = inTurn(name, false, async () => loadTensors(await readCheckpoint(name), placement, signal));
  return abortable(loading, signal);
}

async function loadTensors(header: Header, placement: Placement, signal: AbortSignal | undefined): Promise<Tensors> {
  const arrays = new Map<string, FerryArray>();
  const byFile = new Map<string, Placed[]>();
  try {
    for (const [name, tensor] of header.tensors) {
      const destination = destinationOf(placement, name, tensor);
      if (destination === undefined) continue;
      const array = allocate(name, tensor, destination);
      arrays.set(name, array);
      if (!byFile.has(tensor.path)) byFile.set(tensor.path, []);
      byFile.get(tensor.path)?.push({ array, offset: tensor.offset });
    }
    for (const [path, tensors] of byFile) {
      checkSignal(signal);
      await moveTensors("in", path, tensors);
    }
    checkSignal(signal);
  } catch (error) {
    for (const array of arrays.values()) array.dispose();
    throw error;
  }
  return Object.defineProperty(arrays, "metadata", { value: header.metadata }) as Tensors;
}

function destinationOf(placement: Placement, name: string, tensor: TensorHeader): Destination | undefined {
  try {
    return typeof placement === "function" ? placement(name, tensor) : placement;
  } catch (error) {
    throw asFerryError(error, "CALLBACK_FAILED", `The placement of ${show(name)} threw`);
  }
}

function firstDeviceOf(destination: unknown, role: string): LogicalDevice {
  const device: unknown = Array.isArray(destination) ? destination[0] : destination;
  if (device instanceof LogicalDevice) return device;
  throw invalid(`${role} must be one of gpu.devices or a list of them, not ${show(destination)}.`);
}

/** The array is not cleared, since the file covers all of it. A scalar has no axis to shard. */
function allocate(name: string, { dtype, shape, byteLength }: TensorHeader, destination: Destination): ArrayView {
  const device =
    destination instanceof LogicalDevice ? destination : firstDeviceOf(destination, `The placement of ${show(name)}`);
  const engine = LogicalDevice.engineOf(device);
  engine.enterLive("load");
  const outline = outlineOf(engine, dtypes[dtype], arrayShape(dtype, shape, byteLength), { label: name });
  const array =
    Array.isArray(destination) && shape.length > 0
      ? shardedArray(engine, outline, { devices: destination })
      : deviceArray(engine, engine.placeOf(device), outline, {});
  if (outline.shape.length !== shape.length) loadedShapes.set(array, shape);
  return array;
}
