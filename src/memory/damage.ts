import type { FerryError } from "../base/errors.js";

/** Bytes that failed work should have written. */
export interface Scar {
  readonly begin: number;
  readonly end: number;
  readonly cause: FerryError;
  /** Shared by the pieces of a scar that is cut in two. Operations with a later serial do not see it. */
  readonly life: { lastSerial: number };
}

/** The ranges of one block that hold no valid result. */
export class Damage {
  private scars: Scar[] = [];

  /** Clipped to the range, oldest first. */
  within(begin: number, end: number, serial: number): Scar[] {
    return this.scars
      .filter((scar) => scar.begin < end && scar.end > begin && serial <= scar.life.lastSerial)
      .map((scar) => ({ ...scar, begin: Math.max(begin, scar.begin), end: Math.min(end, scar.end) }));
  }

  /** Bytes that already have a scar keep it: readers are told the first cause. */
  mark(scar: Scar, serial: number): void {
    const older = this.within(scar.begin, scar.end, serial);
    if (!older.some(({ begin, end }) => begin === scar.begin && end === scar.end)) this.scars.push(scar);
  }

  clear(begin: number, end: number): void {
    this.scars = this.scars.flatMap((scar) => {
      const before = { ...scar, end: Math.min(scar.end, begin) };
      const after = { ...scar, begin: Math.max(scar.begin, end) };
      return [before, after].filter((rest) => rest.begin < rest.end);
    });
  }

  forget(life: Scar["life"]): void {
    this.scars = this.scars.filter((scar) => scar.life !== life);
  }
}
