import { collectGarbage } from "../base/garbage.js";
import { MiB } from "../base/text.js";

/** Smaller arrays are made so often that V8 collects by itself. */
const LARGE_BYTES = MiB;

interface Hold {
  dispose(): void;
}

const forgotten = new FinalizationRegistry<Hold>((hold) => hold.dispose());
const caches = new Set<{ forget(): void }>();
const large = new Map<Hold, WeakRef<object>>();

/** Disposes of the hold once nothing refers to its owner. */
export function watchOwner(owner: object, hold: Hold, bytes: number): void {
  forgotten.register(owner, hold, hold);
  if (bytes >= LARGE_BYTES) large.set(hold, new WeakRef(owner));
}

export function stopWatching(hold: Hold): void {
  forgotten.unregister(hold);
  large.delete(hold);
}

/** Empties a cache that refers to arrays at the next turn of the event loop, or sooner if memory runs out. */
export function forgetSoon(cache: { forget(): void }): void {
  if (caches.size === 0) setImmediate(emptyCaches).unref();
  caches.add(cache);
}

function emptyCaches(): void {
  for (const cache of caches) cache.forget();
  caches.clear();
}

/** For when memory has run out. V8 sees an array of gigabytes as a few words, and is in no hurry to collect it. */
export function disposeOfForgotten(): void {
  if (large.size === 0) return;
  emptyCaches();
  collectGarbage();
  for (const [hold, owner] of large) if (!owner.deref()) hold.dispose();
}
