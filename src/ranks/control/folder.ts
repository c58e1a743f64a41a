import { lstatSync, mkdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { FerryError } from "../../base/errors.js";
import { entriesOf } from "../../base/paths.js";

/** The path of a socket holds 107 bytes, and ours add up to 48. */
const LONGEST_PARENT = 59;

function parentFolder(): string {
  const usual = resolve(tmpdir());
  return Buffer.byteLength(usual) > LONGEST_PARENT ? "/tmp" : usual;
}

/** The folder where the ranks of one machine find each other's sockets. No other user can enter it. */
export function makeJobFolder(job: string, generation: number): string {
  const folder = join(parentFolder(), `gpuferry-${job}-${generation}`);
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const found = lstatSync(folder);
    if (found.isDirectory() && found.uid === process.geteuid?.() && (found.mode & 0o077) === 0) return folder;
    throw new Error("it exists, and is not private to this user");
  } catch (cause) {
    const message = `Cannot keep sockets in ${folder}: ${(cause as Error).message}. Set TMPDIR to a folder of your own.`;
    throw new FerryError("FILE", message, { cause });
  }
}

/** Ranks remove their folder as soon as they are connected. This is for those that ended before. */
export function removeJobFolders(job: string): void {
  for (const folder of entriesOf(parentFolder(), new RegExp(`^gpuferry-${job}-`))) {
    rmSync(folder, { recursive: true, force: true });
  }
}
