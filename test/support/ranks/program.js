// One rank of a test job. It runs the scenarios that its plan names, and reports each in a file of its own.
import { appendFileSync } from "node:fs";
import { join as joinPath } from "node:path";
import { join, open } from "gpuferry";
import { simulate } from "gpuferry/testing";
import { Ferry } from "../../../dist/src/runtime/runtime.js";

const plan = JSON.parse(process.argv[2]);
const { GPUFERRY_RANK, OMPI_COMM_WORLD_RANK, PMI_RANK } = process.env;
const rank = Number(GPUFERRY_RANK ?? OMPI_COMM_WORLD_RANK ?? PMI_RANK);
const report = (entry) => appendFileSync(joinPath(plan.folder, `rank-${rank}`), `${JSON.stringify(entry)}\n`);

if (plan.hosts) process.env.GPUFERRY_HOST_ID = plan.hosts[rank];
const options = { ...plan.options, ...plan.optionsByRank?.[rank] };
const scenarios = (await import(`./${plan.suite}.js`)).default;
const gpu = await (plan.simulated ? simulate(options) : open(options));
// The stand-in for NCCL works on CPU devices, which the real one is never offered.
const { driver } = Ferry.engineOf(gpu);
if (plan.posesAsGpu) driver.backend = "cuda";
if (plan.lacksStamps) driver.stamp = () => {};
const world = plan.joins === false ? undefined : await join(gpu);
if (plan.posesAsGpu && world) driver.backend = "cpu";

for (const name of plan.names ?? Object.keys(scenarios)) {
  try {
    const value = await scenarios[name]({ gpu, world, rank, plan });
    report({ name, value });
  } catch (error) {
    report({ name, error: error.stack });
    throw error;
  }
}
if (plan.closes !== false) await gpu.close();
report({ name: "close" });
