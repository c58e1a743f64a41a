import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { spawn } from "gpuferry";
import { folderFor } from "../program.js";

export const PROGRAM = fileURLToPath(new URL("./program.js", import.meta.url));
const JOB_LIMIT_MS = 120_000;

const onPath = (name) => process.env.PATH.split(delimiter).some((folder) => existsSync(join(folder, name)));

/** Each keeps to this machine's loopback. */
export const launchers = {
  "Open MPI": {
    command: onPath("mpirun.openmpi") || !onPath("ompi_info") ? "mpirun.openmpi" : "mpirun",
    flags: "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,tcp"
      .concat(" --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo")
      .split(" "),
    remedy: "openmpi-bin",
  },
  MPICH: { command: "mpirun.mpich", flags: ["-launcher", "fork", "-iface", "lo"], remedy: "mpich" },
};

/** A reason to skip, or false. */
export function lacks(launcher) {
  const { command, remedy } = launchers[launcher];
  return !onPath(command) && `${launcher} is not installed (Debian's ${remedy})`;
}

/** `wrapper` is a command that runs the launcher. */
export function mpirun(launcher, args, env = {}, wrapper = []) {
  const { command, flags } = launchers[launcher];
  const loopback = { UCX_TLS: "self,sm", NCCL_SOCKET_IFNAME: "lo", NCCL_IB_DISABLE: "1" };
  const options = { env: { ...process.env, ...loopback, ...env }, timeout: JOB_LIMIT_MS };
  const [program, ...rest] = [...wrapper, command, ...flags, ...args];
  return promisify(execFile)(program, rest, options);
}

/**
 * Runs scenarios on `size` ranks. `by` is "processes", "threads", a launcher's name, or a function of the arguments.
 * Returns how the job ended, and for each rank what each scenario reported.
 */
export async function runJob(test, { by = "processes", size = 2, env, ...rest }) {
  const plan = { options: { backend: "cpu", devices: size }, folder: folderFor(test), ...rest };
  const args = [JSON.stringify(plan)];
  const start = () => {
    if (typeof by === "function") return by([process.execPath, PROGRAM, ...args]);
    if (by in launchers) return mpirun(by, ["-n", `${size}`, process.execPath, PROGRAM, ...args], env);
    return spawn(size, PROGRAM, { threads: by === "threads", args, signal: AbortSignal.timeout(JOB_LIMIT_MS) });
  };
  const failure = await start().then(
    () => undefined,
    (error) => error,
  );
  const reports = Array.from({ length: size }, (_, rank) => {
    const file = join(plan.folder, `rank-${rank}`);
    const lines = existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];
    return new Map(lines.map((line) => JSON.parse(line)).map((entry) => [entry.name, entry]));
  });
  return { failure, reports };
}

/** Asserts that a scenario passed on those ranks, and returns what it returned on each. */
export function passed({ failure, reports }, name, ranks = [...reports.keys()]) {
  const errors = ranks.flatMap((rank) => reports[rank].get(name)?.error?.replace(/^/, `On rank ${rank}: `) ?? []);
  assert.ok(errors.length === 0, errors.join("\n"));
  for (const rank of ranks) assert.ok(reports[rank].has(name), `rank ${rank} never finished this: ${failure}`);
  return ranks.map((rank) => reports[rank].get(name).value);
}

/** One job, with a subtest for each scenario. */
export async function runSuite(test, plan) {
  const names = plan.names ?? Object.keys((await import(`./${plan.suite}.js`)).default);
  const job = await runJob(test, plan);
  for (const name of [...names, "close"]) await test.test(name, () => void passed(job, name));
  assert.ifError(job.failure);
}
