/** For each lane, how many of its operations are known to have finished. A missing entry means none. */
export type Clock = number[];

export function join(into: Clock, other: Readonly<Clock>): void {
  for (let lane = 0; lane < other.length; lane++) into[lane] = Math.max(into[lane] ?? 0, other[lane]);
}

export function setEntry(clock: Clock, lane: number, count: number): void {
  while (clock.length < lane) clock.push(0);
  clock[lane] = count;
}

/** An operation's place: the `count`th of its lane. */
export interface Place {
  readonly lane: number;
  readonly count: number;
}

export function hasSeen(clock: Readonly<Clock>, { lane, count }: Place): boolean {
  return lane < clock.length && clock[lane] >= count;
}
