// An unrelated process or thread. It attaches a token, and then does what each message says.
import { parentPort } from "node:worker_threads";
import { open } from "gpuferry";

const port = parentPort ?? process;
const reply = (message) => (parentPort ? parentPort.postMessage(message) : process.send(message));
let gpu;
let array;

const actions = {
  async attach({ options, token }) {
    gpu ??= await open(options);
    array = await gpu.attach(token);
    return array.shape;
  },
  read: async () => [...(await array.read())],
  fill(value) {
    array.fill(value);
    return array.ready();
  },
  dispose() {
    array.dispose();
    return gpu.idle();
  },
  async close() {
    await gpu?.close();
    setImmediate(() => process.exit());
  },
};

port.on("message", async ([action, argument]) => {
  try {
    reply({ value: await actions[action](argument) });
  } catch ({ code, message }) {
    reply({ error: { code, message } });
  }
});
