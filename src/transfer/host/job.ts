import { constants } from "node:os";
import { libc } from "../../base/libc.js";

export const COPY = 0;
export const READ_FILE = 1;
export const WRITE_FILE = 2;
export const RENAME = 3;

/** All that a copy thread ever does. `to` and `from` are addresses, file offsets or C strings, as `kind` has it. */
export interface Job {
  readonly kind: number;
  readonly to: number;
  readonly from: number;
  readonly bytes: number;
  readonly fd: number;
}

export const END_OF_FILE = -1;

/** Returns 0, an errno, or END_OF_FILE. */
export function runJob({ kind, to, from, bytes, fd }: Job): number {
  const c = libc();
  if (kind === RENAME) return c.rename(from, to) === 0 ? 0 : c.errno();
  if (kind === COPY) {
    c.memmove(to, from, bytes);
    return 0;
  }
  for (let done = 0; done < bytes; ) {
    const moved =
      kind === READ_FILE
        ? c.pread(fd, to + done, bytes - done, from + done)
        : c.pwrite(fd, from + done, bytes - done, to + done);
    if (moved === 0) return END_OF_FILE;
    if (moved > 0) done += moved;
    else if (c.errno() !== constants.errno.EINTR) return c.errno();
  }
  return 0;
}
