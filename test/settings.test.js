import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "gpuferry";
import { runProgram } from "./support/program.js";
import { noGpu, openFor } from "./support/targets.js";

async function withVariables(variables, work) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    return await work();
  } finally {
    for (const name in variables) delete process.env[name];
    Object.assign(process.env, before);
  }
}

test("variables work as people type them, and options win over them", async (t) => {
  const variables = {
    GPUFERRY_BACKEND: " CPU\r",
    GPUFERRY_DEVICES: "[2, 0 ,2]",
    GPUFERRY_PEER_ACCESS: "Off ",
    GPUFERRY_CHECK: "",
  };
  const [gpu, other] = await withVariables(variables, () =>
    Promise.all([openFor(t), openFor(t, { devices: 2, peerAccess: true })]),
  );
  const [first, second, third] = gpu.devices.map((device) => device.uuid);
  assert.ok(gpu.backend === "cpu" && first === third && first !== second);
  assert.deepEqual([(await gpu.route(0, 1)).kind, (await other.route(0, 1)).kind], ["staged", "peer"]);
  assert.equal(other.devices.length, 2);
});

test("a wrong option or variable is named, with what it takes", async () => {
  for (const options of [
    { backend: "metal" },
    { devices: 0 },
    { devices: 1.5 },
    { devices: [] },
    { devices: 65 },
    { isolate: 1 },
    { peerAcess: false },
    { stagingBytes: 10 },
  ]) {
    const message = new RegExp(Object.keys(options)[0]);
    await assert.rejects(open({ backend: "cpu", ...options }), { code: "INVALID_ARGUMENT", message });
  }
  const opening = withVariables({ GPUFERRY_ISOLATE: "maybe" }, () => open({ backend: "cpu" }));
  await assert.rejects(opening, { message: /GPUFERRY_ISOLATE must be true or false.*maybe/ });
});

for (const [backend, skip] of [
  ["cpu", false],
  ["cuda", noGpu],
]) {
  test(`${backend}: devices are chosen by ordinal or UUID, and routes say why`, { skip }, async (t) => {
    const { uuid } = (await openFor(t, { backend })).devices[0];
    const gpu = await openFor(t, { backend, devices: [uuid.toUpperCase(), 0, uuid.slice(0, 36 + 4)] });
    assert.deepEqual(
      gpu.devices.map((device) => [device.index, device.uuid]),
      [0, 1, 2].map((index) => [index, uuid]),
    );
    assert.equal((await gpu.route(gpu.devices[0], gpu.devices[2])).kind, "local");
    const { free, total } = gpu.devices[1].memory();
    assert.ok(free > 0 && free <= total);
    const isolated = await openFor(t, { backend, devices: [0, 0], isolate: true });
    assert.deepEqual([(await isolated.route(0, 1)).kind, (await isolated.route(1, 1)).kind], ["staged", "local"]);
    assert.match((await isolated.route(1, 0)).reason, /isolated/);
    await assert.rejects(open({ backend, devices: ["GPU-ffffffff"] }), { code: "NO_GPU", message: new RegExp(uuid) });
  });
}

test("with no GPU, auto takes four CPU devices and warns once, and cuda refuses", (t) => {
  const source = `
    import { open } from "gpuferry";
    for (const gpu of [await open(), await open()]) console.log(gpu.backend, gpu.devices.length);
    await open({ backend: "cuda" }).catch((error) => console.log(error.code));`;
  const { stdout, stderr } = runProgram(t, source, {
    GPUFERRY_BACKEND: "",
    CUDA_VISIBLE_DEVICES: "",
    NODE_NO_WARNINGS: "",
  });
  assert.equal(stdout, "cpu 4\ncpu 4\nNO_GPU\n");
  assert.equal(stderr.match(/using CPU devices/g).length, 1);
});
