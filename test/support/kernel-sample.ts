// A kernel with most of the syntax that tools rewrite. kernel-tools.test.js passes this file through each of them.

type Arguments = { x: Float64Array; out: Float64Array; n: number };

export const sample = (
  { x, out, n }: Arguments,
  [y, column]: number[],
  extent: number[],
  { gain }: { gain: number },
) => {
  const width = extent[1];
  const i = y * width + column;
  const half = 1.0 / 2;
  const { abs, PI } = Math;
  if (i >= n) return;
  let total = 0.0;
  let found = false;
  let lowest = Infinity;
  search: for (let k = -2; k <= 2; k++) {
    let at: number;
    if (i + k < 0 || i + k >= x.length) continue;
    else at = i + k;
    for (let again = 0; ; again++) {
      if (again === 2) continue search;
      if (x[at] > 40) {
        found = true;
        break search;
      }
      total += abs(x[at]) ** 2 * half;
      lowest = Math.min(lowest, x[at]);
    }
  }
  if (!found && column !== 0) {
    out[i] = total * gain;
    out[i] **= 2;
  } else if (y % 2 === 0) {
    out[i] ||= lowest * (2 * PI);
    return;
  } else {
    while (total > 1) total /= 3;
    out[i] = found ? total : -0.1 * 3;
  }
  out[i]++;
};
