import { f32, i32, kernel, reads, updates, writes } from "../src/index.js";

export type Precision = "f32" | undefined;

export const RATE = Math.fround(0.2);

export const increment = kernel({ values: updates(Float32Array) }, ({ values }, [i]) => {
  values[i] += 1;
});

export const twice = kernel({ values: updates(Float32Array) }, ({ values }, [i]) => {
  values[i] *= 2;
});

/** Takes as long as `rounds` says, and leaves memory alone meanwhile. */
export const churn = kernel({ to: writes(Float32Array), rounds: i32 }, ({ to, rounds }, [i]) => {
  let state = i | 0;
  for (let round = 0; round < rounds; round++) state = state ^ (state << 5) ^ (state >> 3) ^ round;
  to[i] = state & 0xffff;
});

export function saxpyKernel(precision: Precision) {
  return kernel(
    { x: reads(Float32Array), y: reads(Float32Array), to: writes(Float32Array), a: f32 },
    ({ x, y, to, a }, [i]) => {
      to[i] = a * x[i] + y[i];
    },
    { precision },
  );
}

const STENCIL = { from: reads(Float32Array), to: writes(Float32Array), rate: f32 };

/** Heat on a plate whose four edges stay fixed. */
export function plateKernel(precision: Precision) {
  return kernel(
    STENCIL,
    ({ from, to, rate }, [y, x], [height, width]) => {
      const i = y * width + x;
      const edge = y === 0 || x === 0 || y === height - 1 || x === width - 1;
      to[i] = edge
        ? from[i]
        : from[i] + rate * (from[i - 1] + from[i + 1] + from[i - width] + from[i + width] - 4 * from[i]);
    },
    { precision },
  );
}

/** Heat on a tube: the first and the last row are neighbours. */
export const tube = kernel(STENCIL, ({ from, to, rate }, [y, x], [, width]) => {
  const i = y * width + x;
  const edge = x === 0 || x === width - 1;
  to[i] = edge
    ? from[i]
    : from[i] + rate * (from[i - 1] + from[i + 1] + from[i - width] + from[i + width] - 4 * from[i]);
});

/** What `churn` gives at one index. */
export function churned(index: number, rounds: number): number {
  let state = index;
  for (let round = 0; round < rounds; round++) state = state ^ (state << 5) ^ (state >> 3) ^ round;
  return state & 0xffff;
}

/** What one step gives at a cell that has a neighbour on each side. Rows wrap around. */
export function diffused(grid: Float32Array, i: number, width: number): number {
  const above = i < width ? i - width + grid.length : i - width;
  const below = i + width >= grid.length ? i + width - grid.length : i + width;
  return grid[i] + RATE * (grid[i - 1] + grid[i + 1] + grid[above] + grid[below] - 4 * grid[i]);
}

/** What one step gives at any cell of a square plate. */
export function plateStep(grid: Float32Array, side: number): (i: number) => number {
  const isEdge = (i: number) => i < side || i >= grid.length - side || i % side === 0 || i % side === side - 1;
  return (i) => (isEdge(i) ? grid[i] : diffused(grid, i, side));
}

/** `plateKernel` as a plain loop. */
export function plateLoop(from: Float32Array, to: Float32Array, side: number): void {
  for (let y = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      const i = y * side + x;
      const edge = y === 0 || x === 0 || y === side - 1 || x === side - 1;
      to[i] = edge
        ? from[i]
        : from[i] + RATE * (from[i - 1] + from[i + 1] + from[i - side] + from[i + side] - 4 * from[i]);
    }
  }
}
