import { FerryError } from "../../base/errors.js";

export interface Finding {
  readonly name: string;
  /** A "warning" turns a feature off or slows it down. A "problem" makes the command fail. */
  readonly status: "ok" | "warning" | "problem";
  readonly detail: string;
  readonly remedy?: string;
}

/** A FerryError names its own remedy, so one that `look` throws becomes the finding. */
export async function examine(
  name: string,
  statusOnError: Finding["status"],
  look: () => string | Promise<string>,
): Promise<Finding> {
  try {
    return { name, status: "ok", detail: await look() };
  } catch (error) {
    if (!(error instanceof FerryError)) throw error;
    return { name, status: statusOnError, detail: error.message };
  }
}
