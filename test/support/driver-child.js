// The parts of the driver's tests that need a process of their own: node driver-child.js ROLE BACKEND [ARGUMENT].
import { mix } from "./driver-kernels.js";
import { fill, openDriver, Rig, slice } from "./driver-rig.js";

const [role, backend, argument] = process.argv.slice(2);

function failureOf(action) {
  try {
    action();
  } catch ({ code, message }) {
    return { code, message };
  }
}

const roles = {
  open: ({ driver }) => ({ version: driver.version }),

  /** Reports the first 16 bytes of exported memory, and fills the next 16. */
  import(rig) {
    const address = rig.driver.importMemory(rig.context, Buffer.from(argument, "hex"));
    const shared = { address, bytes: 32 };
    const seen = rig.read(slice(shared, 0, 16)).toString("hex");
    rig.run(fill(slice(shared, 16), 0x07070707));
    rig.driver.closeImport(rig.context, address);
    return { seen };
  },

  /** Makes a kernel store to address 8, while holding one of everything that must be given back. */
  crash(rig) {
    const cell = rig.device(4);
    rig.pinned(4);
    rig.graph([{ context: rig.context, command: fill(cell, 0), after: [] }]);
    const other = new Rig(rig.driver, rig.driver.openContext(rig.context.gpu, false));
    other.device(4);
    const first = failureOf(() => rig.run(mix({ address: 8, bytes: 4 }, cell, cell)));
    const later = [() => rig.device(4), () => rig.run(fill(cell, 0))].map(failureOf);
    other.release();
    return { first, later };
  },
};

const driver = await openDriver(backend).catch(({ code, message }) => {
  console.log(JSON.stringify({ code, message }));
  process.exit();
});
const rig = new Rig(driver, driver.openContext(driver.gpus[0], true));
const report = roles[role](rig);
rig.release();
driver.closeContext(rig.context);
driver.close();
console.log(JSON.stringify(report));
