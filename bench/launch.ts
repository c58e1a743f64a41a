import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const LIMIT_MS = 45_000;

/** Open MPI's settings for two unbound ranks that never leave this machine. Other launchers ignore them. */
const LOCAL_MPI = {
  OMPI_ALLOW_RUN_AS_ROOT: "1",
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1",
  OMPI_MCA_hwloc_base_binding_policy: "none",
  OMPI_MCA_rmaps_base_oversubscribe: "1",
  OMPI_MCA_pml: "ob1",
  OMPI_MCA_btl: "self,vader",
  OMPI_MCA_oob_tcp_if_include: "lo",
};

/** A file of bench/programs/. */
export function program(name: string): string {
  return fileURLToPath(new URL(`programs/${name}.js`, import.meta.url));
}

/** Runs a command, and gives the JSON on the last line of its output. */
export async function reportOf<T>(command: string, args: readonly unknown[], env: NodeJS.ProcessEnv = {}): Promise<T> {
  const options = { env: { ...process.env, ...env }, timeout: LIMIT_MS };
  const { stdout } = await promisify(execFile)(command, args.map(String), options);
  return JSON.parse(stdout.trim().split("\n").at(-1) ?? "");
}

export function reportOfMpi<T>(args: readonly unknown[], env: NodeJS.ProcessEnv = {}): Promise<T> {
  return reportOf("mpirun", args, { ...LOCAL_MPI, ...env });
}
