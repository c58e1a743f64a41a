import { randomInt } from "node:crypto";
import { lazy } from "../base/native.js";
import { checkCount } from "../runtime/arguments.js";

/** One for the whole process, so that one variable repeats all of its simulations. */
const randomSeed = lazy(() => randomInt(2 ** 31));

let defaultSeed: number | undefined;
let lastGivenSeed: number | undefined;

const reportOnFailure = lazy(() =>
  process.once("exit", (code) => {
    if (code === 0) return;
    if (defaultSeed !== undefined) {
      console.error(`gpuferry: simulate used seed ${defaultSeed}. To use it again, set GPUFERRY_SEED=${defaultSeed}.`);
    }
    if (lastGivenSeed !== undefined) console.error(`gpuferry: the last seed given to simulate was ${lastGivenSeed}.`);
  }),
);

/** The seed is printed if the process fails, since a wrong result surfaces in the caller's code and not in ours. */
export function chooseSeed(given: unknown): number {
  reportOnFailure();
  if (given !== undefined) {
    lastGivenSeed = checkCount(given, "seed");
    return lastGivenSeed;
  }
  const text = process.env.GPUFERRY_SEED?.trim();
  defaultSeed = text ? checkCount(/^\d+$/.test(text) ? Number(text) : text, "GPUFERRY_SEED") : randomSeed();
  return defaultSeed;
}
