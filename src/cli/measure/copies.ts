import type { Device, FerryArray, Runtime } from "../../index.js";
import { randomBytes, scratchBytes, verifyArray, verifyBytes } from "./data.js";
import { medianSeconds, type Pace } from "./timing.js";

/** Where one end of a copy lives. "javascript" is an ordinary TypedArray. */
export type Place = "javascript" | "pinned" | "sharded" | Device;
export type Leg = readonly [from: Place, to: Place];

export interface CopyOptions {
  readonly pace?: Pace;
  /** How far into its allocation each end starts. */
  readonly offsets?: readonly [from: number, to: number];
}

type End = Uint8Array | FerryArray<Uint8ArrayConstructor>;

function allocate(gpu: Runtime, place: Exclude<Place, "javascript">, bytes: number): FerryArray<Uint8ArrayConstructor> {
  if (place === "pinned") return gpu.pinned(Uint8Array, bytes);
  return place === "sharded" ? gpu.shard(Uint8Array, bytes) : place.alloc(Uint8Array, bytes);
}

/** The call that a user would make, and the wait until the bytes have arrived. */
function copier(from: End, to: End): () => unknown {
  if (to instanceof Uint8Array) return () => (from instanceof Uint8Array ? to.set(from) : from.read(to));
  if (from instanceof Uint8Array) return () => to.write(from);
  return () => {
    to.set(from);
    return to.ready();
  };
}

/** Seconds for all the legs at once, each of `bytes`, which are then verified. At most one leg ends in JavaScript. */
export async function timeCopies(
  gpu: Runtime,
  legs: readonly Leg[],
  bytes: number,
  { pace, offsets: [fromOffset, toOffset] = [0, 0] }: CopyOptions = {},
): Promise<number> {
  const data = randomBytes(fromOffset + bytes).subarray(fromOffset);
  const allocated: FerryArray[] = [];
  function endAt(place: Exclude<Place, "javascript">, offset: number): FerryArray<Uint8ArrayConstructor> {
    const array = allocate(gpu, place, offset + bytes);
    allocated.push(array);
    return offset === 0 ? array : array.subarray(offset);
  }

  try {
    const ends = legs.map(([from, to]): [End, End] => [
      from === "javascript" ? data : endAt(from, fromOffset),
      to === "javascript"
        ? scratchBytes(toOffset + bytes)
            .fill(0)
            .subarray(toOffset)
        : endAt(to, toOffset),
    ]);
    for (const [from] of ends) if (!(from instanceof Uint8Array)) await from.write(data);
    await gpu.idle();

    const copiers = ends.map(([from, to]) => copier(from, to));
    const run = copiers.length === 1 ? copiers[0] : () => Promise.all(copiers.map((copy) => copy()));
    const seconds = await medianSeconds(run, pace);

    // JavaScript first, since reading the others back overwrites it.
    for (const [, to] of ends) if (to instanceof Uint8Array) verifyBytes(to, data);
    for (const [, to] of ends) if (!(to instanceof Uint8Array)) await verifyArray(to, data);
    return seconds;
  } finally {
    for (const array of allocated) array.dispose();
  }
}

export function bothWays(first: Place, second: Place): Leg[] {
  return [
    [first, second],
    [second, first],
  ];
}
