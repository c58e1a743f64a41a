import { type Family, findMpi } from "./library.js";

/** What an MPI launcher has started this process as part of. */
export interface MpiJob {
  readonly family: Family;
  readonly size: number;
}

/** The wrong library gives every process a world of one without complaint, so the launcher's variables choose. */
export function detectMpiJob(env: NodeJS.ProcessEnv = process.env): MpiJob | undefined {
  if (env.OMPI_COMM_WORLD_SIZE) return { family: "Open MPI", size: Number(env.OMPI_COMM_WORLD_SIZE) };
  if (env.PMI_SIZE && env.HYDI_CONTROL_FD) return { family: "MPICH", size: Number(env.PMI_SIZE) };
  // A plain sbatch script also has SLURM_PROCID and SLURM_NTASKS. Only a step of srun has this.
  const size = Number(env.PMI_SIZE ?? env.SLURM_STEP_NUM_TASKS);
  if (!(size > 1)) return undefined;
  // Slurm starts either family, and does not say which the site has.
  const likely = env.PMIX_RANK ? "Open MPI" : "MPICH";
  const installed = findMpi().map((found) => found.family);
  return { family: installed.includes(likely) ? likely : (installed[0] ?? likely), size };
}
