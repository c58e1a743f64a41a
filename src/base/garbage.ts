import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { lazy } from "./native.js";

const collector = lazy((): (() => void) => {
  setFlagsFromString("--expose-gc");
  return runInNewContext("gc");
});

/** A full collection, whatever flags Node was started with. */
export function collectGarbage(): void {
  collector()();
}
