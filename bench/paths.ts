import { fileURLToPath } from "node:url";

/** The compiler leaves Python and CUDA files where they are, beside this file's source. */
export function peerFile(name: string): string {
  return fileURLToPath(new URL(`../../bench/peers/${name}`, import.meta.url));
}

export const PYTHON = process.env.PYTHON ?? "python3";
