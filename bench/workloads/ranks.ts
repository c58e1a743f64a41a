import { fileURLToPath } from "node:url";
import { lazy } from "../../src/base/native.js";
import { formatBytes, KiB, MiB } from "../../src/base/text.js";
import { program, reportOf, reportOfMpi } from "../launch.js";
import { PYTHON, peerFile } from "../paths.js";
import type { Job, RanksReport } from "../programs/ranks.js";
import type { Bench, Case, Workload } from "../workload.js";

const COMMAND = fileURLToPath(new URL("../../src/cli/main.js", import.meta.url));

function betweenProcesses(bench: Bench, jobs: readonly Job[]): () => Promise<RanksReport> {
  const args = [COMMAND, "run", "-n", 2, program("ranks"), JSON.stringify(jobs)];
  return lazy(() => reportOf(process.execPath, args, { GPUFERRY_BACKEND: bench.backend }));
}

function smallTrip(bench: Bench): Case[] {
  const amount = { size: 28 * KiB, trips: bench.size(20_000, 8) };
  const report = betweenProcesses(bench, [{ operation: "sendRecv", ...amount }]);
  const mpi = ["-n", 2, PYTHON, "-B", peerFile("mpi_round_trip.py"), amount.size, amount.trips];
  return [
    {
      title: "round trip between processes, 28 KiB",
      measure: async () => (await report()).seconds[0],
      peer: { name: "round_trip", args: { ...amount, trips: 100 } },
      launchedPeer: { role: "tuned", name: "MPI, pinned buffers", measure: () => reportOfMpi<number>(mpi) },
      targets: [{ against: "tuned", speedup: 1.5 }],
    },
  ];
}

function largeTrip(bench: Bench): Case[] {
  const amount = { size: bench.size(64 * MiB, MiB), trips: bench.size(1000, 4) };
  const jobs = (["sendRecv", "window"] as const).map((operation) => ({ operation, ...amount }));
  const report = betweenProcesses(bench, jobs);
  return ["send", "a window"].map((means, i) => ({
    title: `round trip, ${formatBytes(amount.size)}, by ${means}`,
    measure: async () => (await report()).seconds[i],
    peer: { name: "round_trip", args: { ...amount, trips: 100 } },
    targets: [
      { against: "call", speedup: 3 },
      { against: "shared", speedup: 1.3 },
    ],
  }));
}

const TITLES: Partial<Record<Job["operation"], string>> = {
  sendRecv: "round trip",
  broadcastInTurn: "broadcast from each in turn",
  broadcast: "broadcast from one root",
};

/** A host identity for each rank makes one machine look like two, which talk over loopback. */
function throughNccl(bench: Bench): Case[] {
  const operations = ["sendRecv", "broadcastInTurn", "broadcast", "allReduce", "allGather"] as const;
  const amounts = [
    { size: 28 * KiB, trips: 60 },
    { size: bench.size(16 * MiB, MiB), trips: 24 },
  ];
  const jobs = amounts.flatMap((amount) => operations.map((operation) => ({ operation, ...amount })));
  const rank = (host: string) => [
    "-n",
    1,
    "env",
    `GPUFERRY_HOST_ID=${host}`,
    process.execPath,
    program("ranks"),
    JSON.stringify(jobs),
  ];
  const report = lazy(() =>
    reportOfMpi<RanksReport>([...rank("bench-0"), ":", ...rank("bench-1")], {
      NCCL_SOCKET_IFNAME: "lo",
      NCCL_IB_DISABLE: "1",
    }),
  );
  return jobs.map((job, i) => ({
    title: `NCCL ${TITLES[job.operation] ?? job.operation}, ${formatBytes(job.size)}`,
    async measure() {
      const { route, seconds } = await report();
      if (route !== "nccl") throw new Error(`The route is ${route}, not NCCL.`);
      return seconds[i];
    },
    peer: { name: "collective", args: job },
    // With one root the two do different work: PyTorch's runs ahead of the receiver, and ours waits to hear of its call.
    targets: job.operation === "broadcast" ? [] : [{ against: "call", timeRatio: 1.1 }],
  }));
}

export const ranks: Workload[] = [
  { row: 13, name: "round-trip-small", cases: smallTrip },
  { row: 14, name: "round-trip-large", cases: largeTrip },
  { name: "nccl", needsGpu: "NCCL needs a GPU", cases: throughNccl },
];
