import { formatBytes, KiB } from "../../src/base/text.js";
import { randomBytes, scratchBytes, verifyBytes } from "../../src/cli/measure/data.js";
import { medianSeconds } from "../../src/cli/measure/timing.js";
import type { Bench, Case, Workload } from "../workload.js";

/** As in a server: each request uploads its bytes to an array of its own, reads them back and gives the array up. */
function concurrentRequests(bench: Bench, size: number): Case {
  const count = bench.size(1000, 10);
  return {
    title: `${count} concurrent requests of ${formatBytes(size)}`,
    async measure() {
      const [device] = (await bench.open()).devices;
      const [input, output] = [randomBytes(count * size), scratchBytes(count * size).fill(0)];
      async function serve(_: unknown, request: number): Promise<void> {
        const array = await device.upload(input.subarray(request * size, (request + 1) * size));
        await array.read(output.subarray(request * size, (request + 1) * size));
        array.dispose();
      }
      const seconds = await medianSeconds(() => Promise.all(Array.from({ length: count }, serve)));
      verifyBytes(output, input);
      return seconds;
    },
    peer: { name: "requests", args: { count, size } },
    targets: [{ against: "call", timeRatio: 1.3 }],
  };
}

export const requests: Workload = {
  name: "requests",
  cases: (bench) => [4 * KiB + 1, 300 * KiB + 1].map((size) => concurrentRequests(bench, size)),
};
