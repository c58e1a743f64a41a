import { bufferAt, lazy } from "../../src/base/native.js";
import { MiB } from "../../src/base/text.js";
import { randomBytes, verifyBytes } from "../../src/cli/measure/data.js";
import { BRISK, medianSeconds } from "../../src/cli/measure/timing.js";
import type { Reference } from "../workload.js";
import { bareDriver, withContext } from "./driver.js";

export type Direction = "up" | "down" | "both ways";

const BYTES = 256 * MiB;

/** Measured once. With both directions busy, the time is for `BYTES` in each. */
const linkSeconds = lazy(() =>
  withContext(async ({ deviceMemory, pinnedMemory, stream }): Promise<Record<Direction, number>> => {
    const { upload, download, finish } = bareDriver();
    const [source, target] = [pinnedMemory(BYTES), pinnedMemory(BYTES)];
    const [first, second] = [deviceMemory(BYTES), deviceMemory(BYTES)];
    const [up, down] = [stream(), stream()];
    const time = (queue: () => void) =>
      medianSeconds(
        () => {
          queue();
          finish(up);
          finish(down);
        },
        { ...BRISK, runs: 9 },
      );

    new Uint8Array(bufferAt(source, BYTES)).set(randomBytes(BYTES));
    const seconds = {
      up: await time(() => upload(first, source, BYTES, up)),
      down: await time(() => download(target, first, BYTES, down)),
      "both ways": await time(() => {
        upload(second, source, BYTES, up);
        download(target, first, BYTES, down);
      }),
    };
    verifyBytes(new Uint8Array(bufferAt(target, BYTES)), randomBytes(BYTES));
    return seconds;
  }),
);

/** The time that `bytes` would take at the link's full rate. */
export function linkLimit(direction: Direction, bytes: number): Reference {
  return {
    role: "link",
    name: `pinned, ${direction}`,
    measure: async () => (await linkSeconds())[direction] * (bytes / BYTES),
  };
}
