import { randomSource } from "./random.js";
import { programRunner } from "./random-program.js";

/** A machine with any peer-access matrix, and now and then a fault that must not change any result. */
function machineFor(seed) {
  const random = randomSource(-seed);
  const devices = 1 + random.below(4);
  const row = () => Array.from({ length: devices }, () => random.below(2) === 0);
  const peerAccess = random.pick([true, false, Array.from({ length: devices }, row)]);
  const brokenPeers = devices > 1 ? [{ from: 0, to: 1, by: random.pick(["copy", "kernel"]) }] : [];
  const faults = random.pick([{}, {}, { brokenPeers }, { maxPeers: 1 }]);
  // Only the largest has room for a page of pockets.
  const stagingBytes = seed % 7 === 0 ? 2 ** 24 : random.pick([65_536, 2 ** 18]);
  return { devices, seed, peerAccess, faults, stagingBytes };
}

/** Takes the package's exports, so that an altered copy of it can be tried too. */
export function simulatedRunner(ferry, { simulate }) {
  const run = programRunner(ferry);
  return async (seed) => {
    const gpu = await simulate(machineFor(seed));
    // One program in twenty has arrays that go round the small ring several times.
    await run(gpu, seed, { steps: 25, words: seed % 20 === 0 ? 40_000 : 24 }).finally(() =>
      gpu.close().catch(() => {}),
    );
  };
}
