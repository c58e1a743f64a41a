// A job that gets no chance to tidy up.
import { readFileSync } from "node:fs";
import { currentAssignment } from "../../../dist/src/ranks/assignment.js";
import { MiB } from "./tools.js";

const swap = (world, [out, into]) => world.sendRecv(out, 1 - world.rank, into, 1 - world.rank);
const pair = ({ device }) => [device.alloc(Uint8Array, 16 * MiB), device.alloc(Uint8Array, 16 * MiB)];

export default {
  /** Returns the names of the job and of its shared memory. */
  async names({ world }) {
    await world.window(Int32Array, MiB);
    await swap(world, pair(world));
    const mapped = readFileSync("/proc/self/maps", "latin1").match(/gpuferry-[\w-]+/g);
    return [currentAssignment().job, ...mapped];
  },

  async killed({ world }) {
    const arrays = pair(world);
    await world.barrier();
    const die = () => process.kill(process.pid, "SIGKILL");
    setTimeout(die, 30);
    for (;;) await swap(world, arrays).catch(die);
  },
};
