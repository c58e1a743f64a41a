// The transcendental functions, written in the kernel language itself. CPU devices call them and GPUs get them as
// PTX, so the two agree bit for bit. They may use each other and the intrinsics, but no other name from outside.
import * as exact from "./exact.js";
import { bf16Value, exponentOf, f16Value, twoOverPiDigit, twoTo } from "./intrinsics.js";
import * as logarithms from "./logarithms.js";
import * as powers from "./powers.js";
import * as trigonometry from "./trigonometry.js";

export type Routine = (...operands: number[]) => number;

export const INTRINSICS: Readonly<Record<string, Routine>> = { exponentOf, twoTo, twoOverPiDigit, f16Value, bf16Value };

export const ROUTINES: Readonly<Record<string, Routine>> = { ...exact, ...logarithms, ...powers, ...trigonometry };

/** The routines that kernels reach through Math. */
export const MATH_FUNCTIONS: Readonly<Record<string, Routine>> = Object.fromEntries(
  Object.entries(ROUTINES).filter(([name]) => name in Math),
);
