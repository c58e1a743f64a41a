import { bf16, type DType, f16, type RawType } from "../base/dtype.js";
import { kernel } from "../kernel/kernel.js";
import { i32, type Kernel, reads, updates, writes } from "../kernel/signature.js";
import type { ReduceOp } from "./types.js";

export const IDENTITIES: Readonly<Record<ReduceOp, number>> = { sum: 0, min: Infinity, max: -Infinity };
/** Neighbouring lanes take neighbouring elements, this many at a time, so that a warp's loads merge. */
export const TILE_LANES = 32;

const MANTISSA_BITS = new Map<DType, number>([
  [f16, 10],
  [bf16, 7],
]);

/** Whether elements have a value that can be added and compared. Other raw types are only bits. */
export function isNumeric(dtype: DType): boolean {
  return !("carrier" in dtype) || MANTISSA_BITS.has(dtype);
}

function opConstants(op: ReduceOp) {
  return { SUM: op === "sum", MIN: op === "min", IDENTITY: IDENTITIES[op], TILE_LANES };
}

/** A 16-bit float is its significand, times 2 to its exponent field, times `UNIT`. */
function halfConstants(dtype: DType) {
  const MANTISSA = MANTISSA_BITS.get(dtype) as number;
  const bias = 2 ** (14 - MANTISSA) - 1;
  return { MANTISSA, HIDDEN: 2 ** MANTISSA, INFINITE: (2 * bias + 1) << MANTISSA, UNIT: 2 ** (-bias - MANTISSA) };
}

/** Makes each kernel at first use. */
function cached(make: (dtype: DType, op: ReduceOp) => Kernel): (dtype: DType, op: ReduceOp) => Kernel {
  const kernels = new Map<string, Kernel>();
  return (dtype, op) => {
    const key = `${op} ${dtype.name}`;
    const made = kernels.get(key) ?? make(dtype, op);
    kernels.set(key, made);
    return made;
  };
}

const foldSignature = <T extends DType>(dtype: T) => ({
  from: reads(dtype),
  to: writes(Float64Array),
  count: i32,
  depth: i32,
});

/** Each lane folds up to `depth` of the first `count` elements into a double. Whole tiles must be launched. */
export const foldKernel = cached((dtype, op) => (MANTISSA_BITS.has(dtype) ? foldHalves : foldNumbers)(dtype, op));

function foldNumbers(dtype: DType, op: ReduceOp): Kernel {
  return kernel(
    foldSignature(dtype),
    ({ from, to, count, depth }, [lane], _extent, { SUM, MIN, IDENTITY, TILE_LANES }) => {
      const tileStart = Math.imul(lane & -TILE_LANES, depth);
      const end = Math.min((tileStart + Math.imul(TILE_LANES, depth)) | 0, count);
      let total = IDENTITY;
      let i = (tileStart + (lane & (TILE_LANES - 1))) | 0;
      // Four loads in flight, because one cannot keep a GPU's memory busy.
      for (; i + 3 * TILE_LANES < end; i = (i + 4 * TILE_LANES) | 0) {
        const a = Number(from[i]);
        const b = Number(from[i + TILE_LANES]);
        const c = Number(from[i + 2 * TILE_LANES]);
        const d = Number(from[i + 3 * TILE_LANES]);
        total = SUM ? total + (a + b + (c + d)) : MIN ? Math.min(a, b, c, d, total) : Math.max(a, b, c, d, total);
      }
      for (; i < end; i = (i + TILE_LANES) | 0) {
        const value = Number(from[i]);
        total = SUM ? total + value : MIN ? Math.min(total, value) : Math.max(total, value);
      }
      to[lane] = total;
    },
    { name: `reduce ${op}`, constants: opConstants(op) },
  );
}

function foldHalves(dtype: DType, op: ReduceOp): Kernel {
  return kernel(
    foldSignature(dtype as RawType<Uint16ArrayConstructor>),
    ({ from, to, count, depth }, [lane], _extent, constants) => {
      const { SUM, MIN, IDENTITY, TILE_LANES, MANTISSA, HIDDEN, INFINITE, UNIT } = constants;
      const tileStart = Math.imul(lane & -TILE_LANES, depth);
      const end = Math.min((tileStart + Math.imul(TILE_LANES, depth)) | 0, count);
      let total = IDENTITY;
      for (let i = (tileStart + (lane & (TILE_LANES - 1))) | 0; i < end; i = (i + TILE_LANES) | 0) {
        const bits = from[i];
        const size = bits & 0x7fff;
        const exponent = size >> MANTISSA;
        let value = ((exponent ? (size & (HIDDEN - 1)) | HIDDEN : size << 1) << (exponent & 15)) * UNIT;
        if (exponent & 16) value *= 2 ** 16;
        if (MANTISSA < 10)
          value *= (exponent & 32 ? 2 ** 32 : 1) * (exponent & 64 ? 2 ** 64 : 1) * (exponent & 128 ? 2 ** 128 : 1);
        if (size >= INFINITE) value = size === INFINITE ? Infinity : NaN;
        if (bits !== size) value = -value;
        total = SUM ? total + value : MIN ? Math.min(total, value) : Math.max(total, value);
      }
      to[lane] = total;
    },
    { name: `reduce ${op}`, constants: { ...opConstants(op), ...halfConstants(dtype) } },
  );
}

const combineSignature = <T extends DType>(dtype: T) => ({
  target: updates(dtype),
  others: reads(dtype),
  terms: i32,
  own: i32,
});

/** Kernels cannot compute with bigints, so 64-bit integers are combined as pairs of words. */
export function combinedAs(dtype: DType): DType {
  return dtype === BigInt64Array || dtype === BigUint64Array ? Uint32Array : dtype;
}

/**
 * Folds `terms` arrays element by element, in order, and rounds once. `target` is term number `own`, and the rest lie
 * end to end in `others`. Both are passed as `combinedAs(dtype)`.
 */
export const combineKernel = cached((dtype, op) => {
  if (MANTISSA_BITS.has(dtype)) return combineHalves(dtype, op);
  return combinedAs(dtype) === dtype ? combineNumbers(dtype, op) : combineWordPairs(dtype, op);
});

function combineNumbers(dtype: DType, op: ReduceOp): Kernel {
  return kernel(
    combineSignature(dtype as Float64ArrayConstructor),
    ({ target, others, terms, own }, [i], [length], { SUM, MIN, IDENTITY }) => {
      let total = SUM ? -0 : IDENTITY;
      for (let term = 0; term < terms; term++) {
        const value = term === own ? target[i] : others[(term < own ? term : term - 1) * length + i];
        total = SUM ? total + value : MIN ? Math.min(total, value) : Math.max(total, value);
      }
      target[i] = total;
    },
    { name: `combine ${op}`, constants: opConstants(op) },
  );
}

function combineWordPairs(dtype: DType, op: ReduceOp): Kernel {
  return kernel(
    combineSignature(Uint32Array),
    ({ target, others, terms }, [i], [length], { SUM, MIN, SIGN }) => {
      let low = target[2 * i];
      let high = target[2 * i + 1];
      for (let term = 0; term < terms - 1; term++) {
        const otherLow = others[2 * (term * length + i)];
        const otherHigh = others[2 * (term * length + i) + 1];
        const isLess = otherHigh === high ? otherLow < low : (otherHigh ^ SIGN) >>> 0 < (high ^ SIGN) >>> 0;
        if (SUM) {
          high = (high + otherHigh + (low + otherLow > 0xffffffff ? 1 : 0)) >>> 0;
          low = (low + otherLow) >>> 0;
        } else if (MIN ? isLess : !isLess) {
          high = otherHigh;
          low = otherLow;
        }
      }
      target[2 * i] = low;
      target[2 * i + 1] = high;
    },
    { name: `combine ${op}`, constants: { ...opConstants(op), SIGN: dtype === BigInt64Array ? 1 << 31 : 0 } },
  );
}

function combineHalves(dtype: DType, op: ReduceOp): Kernel {
  return kernel(
    combineSignature(dtype as RawType<Uint16ArrayConstructor>),
    ({ target, others, terms, own }, [i], [length], { SUM, MIN, IDENTITY, MANTISSA, HIDDEN, INFINITE }) => {
      // Counts in the smallest subnormal, which makes every value an integer. Kernels cannot share a function.
      let total = SUM ? -0 : IDENTITY;
      for (let term = 0; term < terms; term++) {
        const bits = term === own ? target[i] : others[(term < own ? term : term - 1) * length + i];
        const size = bits & 0x7fff;
        let doublings = Math.max((size >> MANTISSA) - 1, 0);
        let value = (size - (doublings << MANTISSA)) << (doublings & 15);
        for (; doublings >= 16; doublings -= 16) value *= 2 ** 16;
        if (size >= INFINITE) value = size === INFINITE ? Infinity : NaN;
        if (bits !== size) value = -value;
        total = SUM ? total + value : MIN ? Math.min(total, value) : Math.max(total, value);
      }

      let significand = Math.min(Math.abs(total), 2 ** 280);
      let halvings = 0;
      for (; significand >= 2 ** 31; halvings += 16) significand *= 2 ** -16;
      const excess = Math.max(31 - Math.clz32(significand) - MANTISSA, 0);
      // Doubles this large have no fraction, so the addition rounds, to even.
      const rounded = significand / (1 << excess) + 2 ** 52 - 2 ** 52;
      const size = Math.min((halvings + excess) * HIDDEN + rounded, INFINITE);
      target[i] = Number.isNaN(total) ? INFINITE | (HIDDEN >> 1) : total < 0 || 1 / total < 0 ? size | 0x8000 : size;
    },
    { name: `combine ${op}`, constants: { ...opConstants(op), ...halfConstants(dtype) } },
  );
}
