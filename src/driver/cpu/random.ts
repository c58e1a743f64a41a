const GOLDEN_STEP = 0x9e3779b9;

/** A seeded generator: a Weyl sequence through a 32-bit mixer, so that neighbouring seeds share nothing. */
export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = mix(seed) ^ mix(Math.floor(seed / 2 ** 32) + GOLDEN_STEP);
  }

  /** An integer from 0 up to, but not including, `limit`. */
  below(limit: number): number {
    this.state = (this.state + GOLDEN_STEP) | 0;
    return Math.floor(((mix(this.state) >>> 0) / 2 ** 32) * limit);
  }

  oneIn(count: number): boolean {
    return this.below(count) === 0;
  }
}

function mix(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}
