import { FerryError, type OpenOptions, open, type Runtime } from "../src/index.js";
import { Peers } from "./peers.js";
import { judge, type Result } from "./verdict.js";
import type { Bench, Case, Figure, Reference, Workload } from "./workload.js";

export interface Setting {
  readonly backend: Runtime["backend"];
  readonly small: boolean;
  readonly folder: string;
  /** Absent when the peers are left out. Replaced when the process has died. */
  peers: Peers | undefined;
}

const LIMIT_MS = 60_000;

/** Turns a failure or a hang into a note, so that the other measurements still run. */
async function attempt<T>(what: string, errors: string[], work: () => T | Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const overdue = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(`no result within ${LIMIT_MS / 1000} s`), LIMIT_MS);
  });
  try {
    return await Promise.race([work(), overdue]);
  } catch (error) {
    const detail = error instanceof FerryError ? `${error.code}: ${error.message}` : error;
    errors.push(`${what}: ${detail}`);
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

/** One measurement at a time, since any two would disturb each other. */
async function comparisons(item: Case, setting: Setting, errors: string[]): Promise<Figure[]> {
  const figures: Figure[] = [];
  if (setting.peers && item.peer) {
    if (!setting.peers.running) setting.peers = new Peers(setting.folder);
    const reply = await setting.peers.ask(item.peer);
    figures.push(...(reply.figures ?? []));
    if (reply.error) errors.push(`peer: ${reply.error}`);
  }
  const usable = ({ role }: Reference) => setting.backend === "cuda" || (role !== "bare" && role !== "link");
  const launched = setting.peers && item.launchedPeer ? [item.launchedPeer] : [];
  for (const { role, name, measure } of [...launched, ...(item.references ?? []).filter(usable)]) {
    const value = await attempt(name, errors, measure);
    if (value !== undefined) figures.push({ role, name, value });
  }
  return figures;
}

export async function* runWorkload(workload: Workload, setting: Setting): AsyncGenerator<Result> {
  const reduced = setting.small || (setting.backend === "cpu" && !workload.onCpu);
  const runtimes = new Map<string, Promise<Runtime>>();
  const bench: Bench = {
    backend: setting.backend,
    folder: setting.folder,
    size: (full, small) => (reduced ? small : full),
    open(options: OpenOptions = {}) {
      const key = JSON.stringify(options);
      const runtime = runtimes.get(key) ?? open({ backend: setting.backend, ...options });
      runtimes.set(key, runtime);
      return runtime;
    },
  };

  const cases = workload.cases(bench);
  for (const item of cases) {
    const errors: string[] = [];
    const value = await attempt("gpuferry", errors, item.measure);
    const figures = await comparisons(item, setting, errors);
    if (item === cases.at(-1) || value === undefined) {
      for (const runtime of runtimes.values()) await attempt("close", errors, async () => (await runtime).close());
      runtimes.clear();
    }
    const { title, bytes, unit, targets } = item;
    const verdicts = targets.map((target) => judge(target, reduced ? undefined : value, figures));
    yield { workload: workload.name, row: workload.row, title, bytes, unit, value, figures, verdicts, errors };
  }
}
