import type { FerryError } from "../base/errors.js";

/**
 * How long scars last. The owner of a JavaScript array or a file can mend it without our knowing, so the scars that a
 * call leaves there count only for calls made before its promise settled.
 */
export interface Life {
  /** Operations with a later serial do not see them. */
  lastSerial: number;
  /** Where they are, once there are any. */
  damage?: Damage;
}

/** Bytes that failed work should have written. Without a `life`, it lasts until they are overwritten. */
export interface Scar {
  readonly begin: number;
  readonly end: number;
  readonly cause: FerryError;
  readonly life: Life | undefined;
}

/** The ranges of one block that hold no valid result. */
export class Damage {
  /** In order, and apart. */
  private scars: Scar[] = [];

  /** Clipped to the range. */
  *within(begin: number, end: number, serial: number): Generator<Scar> {
    for (let index = this.firstEndingAfter(begin); this.scars[index]?.begin < end; index++) {
      const scar = this.scars[index];
      if (serial > (scar.life?.lastSerial ?? Infinity)) continue;
      yield { ...scar, begin: Math.max(begin, scar.begin), end: Math.min(end, scar.end) };
    }
  }

  /** Bytes that have a lasting scar keep it: readers are told the first cause. */
  mark(scar: Scar): void {
    if (scar.life) scar.life.damage = this;
    let begin = scar.begin;
    for (const older of scar.life ? [] : [...this.within(scar.begin, scar.end, 0)]) {
      this.replace(begin, older.begin, scar);
      begin = older.end;
    }
    this.replace(begin, scar.end, scar);
  }

  clear(begin: number, end: number): void {
    this.replace(begin, end, undefined);
  }

  forget(life: Life): void {
    this.scars = this.scars.filter((scar) => scar.life !== life);
  }

  private replace(begin: number, end: number, scar: Scar | undefined): void {
    if (begin >= end) return;
    const { scars } = this;
    const first = this.firstEndingAfter(begin);
    let stop = first;
    while (scars[stop]?.begin < end) stop++;
    const pieces = scar ? [{ ...scar, begin, end }] : [];
    if (stop > first && scars[first].begin < begin) pieces.unshift({ ...scars[first], end: begin });
    if (stop > first && scars[stop - 1].end > end) pieces.push({ ...scars[stop - 1], begin: end });
    scars.splice(first, stop - first, ...pieces);
  }

  private firstEndingAfter(offset: number): number {
    let [low, high] = [0, this.scars.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.scars[middle].end > offset) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
