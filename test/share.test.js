import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { bf16, open } from "gpuferry";
import { noGpu, openFor } from "./support/targets.js";

const ATTACHER = new URL("./support/ranks/attacher.js", import.meta.url);

function startStranger(t, kind) {
  const other = kind === "thread" ? new Worker(ATTACHER) : fork(ATTACHER, { execArgv: [] });
  const ask = async (...message) => {
    if (kind === "thread") other.postMessage(message);
    else other.send(message);
    const [{ value, error }] = await once(other, "message");
    if (error) throw Object.assign(new Error(error.message), error);
    return value;
  };
  t.after(() => other.killed || ask("close"));
  return { ask, other };
}

/** The owner keeps the token's file open exactly as long as the memory. */
function isKept({ owner }) {
  return existsSync(owner.path) && readlinkSync(owner.path).includes(owner.name);
}

async function freed(token) {
  for (let tries = 0; isKept(token); tries++) {
    assert.ok(tries < 2000, "the memory was never freed");
    await sleep(5);
  }
}

const counting = (length) => Int32Array.from({ length }, (_, index) => index + 1);

for (const [name, options, skip] of [
  ["CPU", { backend: "cpu", devices: 2, check: true }, false],
  ["GPU", { backend: "cuda", devices: 2, check: true }, noGpu],
]) {
  describe(`share and attach: ${name}`, { skip }, () => {
    for (const kind of ["process", "thread"]) {
      test(`another ${kind} sees a slice at its offset, and the free waits for it`, async (t) => {
        const gpu = await openFor(t, options);
        const { ask } = startStranger(t, kind);
        const array = await gpu.devices[0].upload(counting(100), { shared: true });
        const token = await array.subarray(10, 16).view(Int32Array, [2, 3]).share();
        assert.deepEqual(await ask("attach", { options, token: JSON.stringify(token) }), [2, 3]);
        assert.deepEqual(await ask("read"), [11, 12, 13, 14, 15, 16]);
        await ask("fill", -1);
        assert.deepEqual(await array.read(), counting(100).fill(-1, 10, 16));

        array.dispose();
        gpu.devices[0].alloc(Int32Array, 100, { shared: true }).fill(7);
        await gpu.idle();
        assert.ok(isKept(token));
        assert.deepEqual(await ask("read"), new Array(6).fill(-1));
        await ask("dispose");
        await freed(token);
        await assert.rejects(ask("attach", { options, token }), { code: "DISPOSED" });
      });

      test(`another ${kind} keeps the memory when the owner's runtime closes`, async (t) => {
        const gpu = await open(options);
        const { ask } = startStranger(t, kind);
        const token = await (await gpu.devices[0].upload(counting(3), { shared: true })).share();
        await ask("attach", { options, token });
        await gpu.close();
        assert.deepEqual(await ask("read"), [1, 2, 3]);
      });
    }

    test("a handle opens no other array's bytes, and a process that dies lets go", async (t) => {
      const gpu = await openFor(t, options);
      const { ask, other } = startStranger(t, "process");
      const secret = gpu.devices[0].alloc(Int32Array, 2 ** 19, { shared: true });
      secret.fill(0x5ec2e7);
      secret.dispose();
      await gpu.idle();
      const array = await gpu.devices[0].upload(counting(4), { shared: true });
      gpu.devices[0].alloc(Int32Array, 4).fill(0x5ec2e7);
      const token = await array.share();
      await ask("attach", { options, token: { ...token, shape: [2 ** 19] } });
      assert.deepEqual((await ask("read")).filter(Boolean), [1, 2, 3, 4]);
      await assert.rejects(ask("attach", { options, token: { ...token, shape: [2 ** 19 + 1] } }), {
        code: "BAD_FORMAT",
      });
      array.dispose();
      other.kill("SIGKILL");
      await freed(token);
    });

    test("a process attaches its own token, in program order with the array", async (t) => {
      const gpu = await openFor(t, options);
      const array = gpu.devices[1].alloc(bf16, 1000, { shared: true });
      const twin = await gpu.attach(await array.subarray(500).share());
      assert.deepEqual([twin.dtype, twin.pointer, twin.device.uuid], [bf16, array.pointer + 1000n, array.device.uuid]);
      array.write(new Uint16Array(1000).fill(1));
      twin.write(new Uint16Array(500).fill(2));
      assert.deepEqual(await array.read(), new Uint16Array(1000).fill(1).fill(2, 500));
    });
  });
}

test("closing frees an array that its own runtime has attached", async () => {
  const gpu = await open({ backend: "cpu" });
  const array = gpu.devices[0].alloc(Int32Array, 4, { shared: true });
  await gpu.attach(await array.share());
  const maps = () => readFileSync("/proc/self/maps", "latin1").split("\n");
  const mapping = maps().find((line) => line.startsWith(`${array.pointer.toString(16)}-`));
  assert.match(mapping, /memfd/);
  await gpu.close();
  assert.ok(!maps().includes(mapping));
});

test("only an array allocated as shared can be shared", async (t) => {
  const gpu = await openFor(t, { backend: "cpu" });
  for (const array of [
    gpu.devices[0].alloc(Int32Array, 2 ** 20),
    gpu.pinned(Int32Array, 4),
    gpu.shard(Int32Array, 8),
  ]) {
    await assert.rejects(array.share(), { code: "INVALID_ARGUMENT", message: /shared: true/ });
  }
});

test("a malformed or oversized token is a clear error", async (t) => {
  const gpu = await openFor(t, { backend: "cpu" });
  const array = gpu.devices[0].alloc(Int32Array, 4, { shared: true });
  const token = await array.share();
  const cases = [
    [null, /it is null/],
    [array.share(), /Promise/],
    ["{", /not JSON/],
    [" ".repeat(2 ** 20), /characters long/],
    [{ ...token, handle: "abc" }, /handle/],
    [{ ...token, dtype: "float32" }, /dtype/],
    [{ ...token, offset: 2 }, /offset/],
    [{ ...token, offset: -4 }, /offset/],
    [{ ...token, offset: 2 ** 40 }, /past the end/],
    [{ ...token, shape: [-1] }, /shape/],
    [{ ...token, shape: [2 ** 40, 2 ** 40] }, /shape/],
    [{ ...token, uuid: 1 }, /uuid/],
    [{ ...token, owner: null }, /owner/],
  ];
  for (const [bad, message] of cases) await assert.rejects(gpu.attach(bad), { code: "BAD_FORMAT", message });
  await assert.rejects(gpu.attach({ ...token, owner: undefined, uuid: "GPU-1" }), {
    code: "TRANSPORT",
    message: /CUDA_VISIBLE_DEVICES/,
  });
  assert.equal((await gpu.attach(token)).length, 4);
});
