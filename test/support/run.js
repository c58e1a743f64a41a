import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Runs Node in the package's folder and gives its output. Rejects if it fails or does not end by itself. */
export async function runNode(args, env = {}) {
  const options = { cwd: new URL("../..", import.meta.url), env: { ...process.env, ...env }, timeout: 60_000 };
  return (await promisify(execFile)(process.execPath, args, options)).stdout;
}

export function runModule(source, env) {
  return runNode(["--input-type=module", "--eval", source], env);
}
