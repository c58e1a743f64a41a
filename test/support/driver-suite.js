import { after, before, describe, test } from "node:test";
import { openDriver, Rig } from "./driver-rig.js";

const noCuda = await openDriver("cuda").then(
  (driver) => driver.close() ?? false,
  (error) => (error.code === "NO_GPU" ? "no GPU on this machine" : Promise.reject(error)),
);

/**
 * Defines the tests of one driver. Each gets two rigs on one GPU: in its primary context, and in a context of its own.
 */
export function driverSuite(backend, title, define) {
  describe(`${backend} driver: ${title}`, { skip: backend === "cuda" && noCuda }, () => {
    let driver;
    let contexts;
    before(async () => {
      driver = await openDriver(backend);
      contexts = [true, false].map((primary) => driver.openContext(driver.gpus[0], primary));
    });
    after(() => {
      for (const context of contexts) driver.closeContext(context);
      driver.close();
    });
    define((name, body) =>
      test(name, async (t) => {
        const [rig, isolated] = contexts.map((context) => new Rig(driver, context));
        try {
          await body({ driver, rig, isolated, t });
        } finally {
          isolated.release();
          rig.release();
        }
      }));
  });
}
