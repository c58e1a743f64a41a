// Each rank copies straight from the next rank's device memory, and from its own.
//   mpirun -n 2 node dist/examples/one-sided.js
// With GPUFERRY_PEER_ACCESS=0, or on GPUs with no path between them, the same program goes through the host.
import { join, open } from "gpuferry";

const LENGTH = 4 * 2 ** 20;

const gpu = await open();
const world = await join(gpu);
const valueAt = (owner: number, i: number): number => owner * LENGTH + i;

const window = await world.window(Int32Array, LENGTH);
await window.local.write(new Int32Array(LENGTH).map((_, i) => valueAt(world.rank, i)));
await window.fence();

const fetched = world.device.alloc(Int32Array, LENGTH);
for (const owner of [(world.rank + 1) % world.size, world.rank]) {
  fetched.set(window.at(owner));
  const values = await fetched.read();
  if (!values.every((value, i) => value === valueAt(owner, i))) throw new Error(`Rank ${owner}'s array came wrong.`);
  console.log(`Rank ${world.rank} read the array of rank ${owner}: exact.`);
}
if (world.rank === 0) console.log(`The window's route is ${window.route.kind}: ${window.route.reason}.`);

await window.close();
await gpu.close();
