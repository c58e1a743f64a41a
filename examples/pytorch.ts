// Node and PyTorch work on each other's GPU memory, with no copy. It needs a GPU, and a python3 that has torch.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { kernel, open, updates } from "gpuferry";

const LENGTH = 2 ** 20;

const negate = kernel({ values: updates(Float32Array) }, ({ values }, [i]) => {
  values[i] = -values[i];
});

const gpu = await open({ backend: "cuda" });
const script = fileURLToPath(new URL("../../examples/pytorch_peer.py", import.meta.url));
const python = spawn("python3", [script], { stdio: ["pipe", "pipe", "inherit"] });
const lines = createInterface(python.stdout)[Symbol.asyncIterator]();

/** The two sides take turns: each finishes its GPU work before it writes a line. */
async function handOver(line: string): Promise<string> {
  python.stdin.write(`${line}\n`);
  const { value, done } = await lines.next();
  if (done) throw new Error("Python ended early. Is PyTorch installed?");
  return value;
}

function check(what: string, isExact: boolean): void {
  if (!isExact) throw new Error(`${what}: wrong.`);
  console.log(`${what}: exact.`);
}

const numbers = new Float32Array(LENGTH).map((_, i) => i);
const ours = await gpu.devices[0].upload(numbers, { shared: true });
const token = await handOver(JSON.stringify(await ours.share()));
const doubled = await ours.read();
check(
  "PyTorch doubled Node's array",
  doubled.every((value, i) => value === 2 * i),
);

const theirs = await gpu.attach<Float32ArrayConstructor>(token);
gpu.launch(negate, theirs.length, { values: theirs });
await gpu.close();
check("Node negated PyTorch's tensor", (await handOver("your turn")) === "True");

python.stdin.end();
await once(python, "exit");
