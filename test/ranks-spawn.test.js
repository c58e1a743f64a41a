import assert from "node:assert/strict";
import { execFile, spawn as spawnProcess, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join as joinPath } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { join, spawn } from "gpuferry";
import { folderFor } from "./support/program.js";
import { noGpu, openFor } from "./support/targets.js";

const PACKAGE = JSON.stringify(import.meta.resolve("gpuferry"));
const node = (...args) => promisify(execFile)(process.execPath, args, { timeout: 120_000 });
const example = (name) => fileURLToPath(new URL(`../dist/examples/${name}.js`, import.meta.url));

function moduleOf(t, source, name = "a rank.mjs") {
  const file = joinPath(folderFor(t), name);
  writeFileSync(file, source);
  return file;
}

async function until(holds) {
  for (let tries = 0; !holds(); tries++) {
    assert.ok(tries < 2000, `${holds}`);
    await sleep(10);
  }
}

function isRunning(pid) {
  try {
    return !/\) [ZX]/.test(readFileSync(`/proc/${pid}/stat`, "latin1"));
  } catch {
    return false;
  }
}

/** Node itself does not catch SIGHUP, whose bit is the lowest. */
const catchesSignals = (pid) => /SigCgt:\s*\w*[13579bdf]\n/.test(readFileSync(`/proc/${pid}/status`, "latin1"));

/** Says where it is, and then never yields. */
const STUBBORN = `
  import { renameSync, writeFileSync } from "node:fs";
  process.on("SIGTERM", () => {});
  const file = process.argv[1] + process.env.GPUFERRY_RANK;
  writeFileSync(file + "~", String(process.pid));
  renameSync(file + "~", file);
  for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);`;

async function pidsOf(file) {
  await until(() => existsSync(`${file}0`) && existsSync(`${file}1`));
  return [0, 1].map((rank) => Number(readFileSync(`${file}${rank}`, "latin1")));
}

describe("spawn", { concurrency: 3 }, () => {
  for (const threads of [false, true]) {
    const kind = threads ? "threads" : "processes";

    test(`${kind} get their data and arguments, whatever flags started their parent`, async (t) => {
      const file = moduleOf(
        t,
        `import { join, open } from ${PACKAGE};
        const world = await join(await open({ backend: "cpu" }));
        console.log(world.rank, world.size, world.device.index, world.data.get("n"), process.argv.slice(2).join("|"));`,
      );
      const options = `{ threads: ${threads}, data: new Map([["n", 5n]]), args: ["a b", "--c"] }`;
      const parent = `import { spawn } from ${PACKAGE}; await spawn(2, ${JSON.stringify(file)}, ${options});`;
      const { stdout } = await node("--input-type", "module", "-e", parent);
      assert.deepEqual(stdout.trim().split("\n").sort(), ["0 2 0 5n a b|--c", "1 2 1 5n a b|--c"]);
    });

    test(`the first of the ${kind} to fail is named, and the others are ended`, async (t) => {
      const source = `
        if (require.main !== module) process.exit(3);
        if (process.env.GPUFERRY_RANK === "1") throw new RangeError("no good");
        setInterval(() => {}, 1000);`;
      const parent = `import { spawn } from ${PACKAGE}; await spawn(2, process.argv[2], { threads: ${threads} });`;
      await assert.rejects(node(moduleOf(t, parent), moduleOf(t, source, "rank.cjs")), {
        stderr: /Rank 1 of 2 threw RangeError: no good\.[\s\S]*RANK_FAILED/,
      });
    });

    test(`Ctrl-C while ${kind} join ends them, and leaves no folder`, async (t) => {
      const rank = `import { join, open } from ${PACKAGE};
        if (process.env.GPUFERRY_RANK === "0") await join(await open({ backend: "cpu" }));
        else setInterval(() => {}, 1000);`;
      const source = `import { spawn } from ${PACKAGE}; await spawn(2, process.argv[2], { threads: ${threads} });`;
      const env = { ...process.env, TMPDIR: folderFor(t) };
      const parent = spawnProcess(process.execPath, [moduleOf(t, source), moduleOf(t, rank)], { env, detached: true });
      await until(() => readdirSync(env.TMPDIR, { recursive: true }).length === 2);
      await until(() => catchesSignals(parent.pid));
      process.kill(-parent.pid, "SIGINT");
      assert.deepEqual(await once(parent, "close"), [null, "SIGINT"]);
      assert.deepEqual(readdirSync(env.TMPDIR), []);
    });

    test(`Ctrl-C ends a parent that never yields, once its ${kind} have joined`, async (t) => {
      const rank = `import { writeFileSync } from "node:fs";
        import { join, open } from ${PACKAGE};
        await join(await open({ backend: "cpu" }));
        writeFileSync(process.argv[1] + "~", "");
        setInterval(() => {}, 1000);`;
      const source = `import { existsSync } from "node:fs";
        import { setTimeout as sleep } from "node:timers/promises";
        import { spawn } from ${PACKAGE};
        spawn(2, process.argv[2], { threads: ${threads} });
        while (!existsSync(process.argv[2] + "~") || process.listenerCount("SIGINT") > 0) await sleep(5);
        process.kill(process.pid, "SIGINT");
        for (;;);`;
      await assert.rejects(node(moduleOf(t, source), moduleOf(t, rank)), { signal: "SIGINT" });
    });

    test(`an abort ends ${kind} that never yield`, async (t) => {
      const file = moduleOf(t, STUBBORN);
      const controller = new AbortController();
      const job = spawn(2, file, { threads, signal: controller.signal });
      const pids = await pidsOf(file);
      controller.abort();
      await assert.rejects(job, { code: "ABORTED" });
      assert.ok(threads || !pids.some(isRunning));
    });
  }

  test("a parent that handles Ctrl-C itself sees only its own listener, and goes on", async (t) => {
    const source = `import { writeFileSync } from "node:fs";
      import { setTimeout as sleep } from "node:timers/promises";
      import { spawn } from ${PACKAGE};
      process.on("SIGINT", () => {
        console.log(process.listenerCount("SIGINT"));
        writeFileSync(process.argv[2] + "~", "");
      });
      const job = spawn(2, process.argv[2]);
      while (process.listenerCount("SIGINT") < 2) await sleep(5);
      process.kill(process.pid, "SIGINT");
      await job;
      console.log(process.listenerCount("SIGINT"));`;
    const rank = `import { existsSync } from "node:fs";
      import { setTimeout as sleep } from "node:timers/promises";
      import { join, open } from ${PACKAGE};
      while (process.env.GPUFERRY_RANK === "1" && !existsSync(process.argv[1] + "~")) await sleep(5);
      await join(await open({ backend: "cpu" }));`;
    const { stdout } = await node(moduleOf(t, source), moduleOf(t, rank));
    assert.equal(stdout, "1\n1\n");
  });

  for (const [when, next] of [
    ["another begins", "join(gpu, { signal }).catch(() => {}); setTimeout(() => controller.abort(), 100);"],
    ["it ends", "controller.abort(); for (const end = Date.now() + 20; Date.now() < end; );"],
  ]) {
    test(`a signal during a join is not lost when ${when}`, async (t) => {
      const rank = `import { join, open } from ${PACKAGE};
        if (process.env.GPUFERRY_RANK === "0") {
          const gpu = await open({ backend: "cpu" });
          const controller = new AbortController();
          const { signal } = controller;
          join(gpu, { signal }).catch(() => {});
          setTimeout(() => setImmediate(() => { process.kill(process.pid, "SIGTERM"); ${next} }), 20);
        } else process.once("message", () => process.exit()).channel.ref();`;
      await assert.rejects(spawn(2, moduleOf(t, rank)), { message: /Rank 0 of 2 was killed by SIGTERM/ });
    });
  }

  test("Node's own signal handlers, which put the terminal back in order, outlast a job", async (t) => {
    const source = `import { readFileSync } from "node:fs";
      import { spawn } from ${PACKAGE};
      const caught = () => BigInt("0x" + /SigCgt:\\s*(\\w+)/.exec(readFileSync("/proc/self/status", "latin1"))[1]);
      const before = caught();
      await spawn(2, process.argv[2]);
      console.log(before & ~caught());`;
    const rank = `import { join, open } from ${PACKAGE}; await join(await open({ backend: "cpu" }));`;
    assert.equal((await node(moduleOf(t, source), moduleOf(t, rank))).stdout, "0n\n");
  });

  test("a killed parent leaves no rank behind", async (t) => {
    const file = moduleOf(t, STUBBORN);
    const parent = spawnProcess(process.execPath, [
      moduleOf(t, `import { spawn } from ${PACKAGE}; await spawn(2, process.argv[2]);`),
      file,
    ]);
    const pids = await pidsOf(file);
    parent.kill("SIGKILL");
    await until(() => !pids.some(isRunning));
  });

  test("wrong arguments start nothing", async (t) => {
    const file = moduleOf(t, "");
    const wrong = [
      [0, file],
      [1.5, file],
      [1e6, file],
      [1, 5],
      [1, file, { thread: true }],
      [1, file, { args: [1] }],
      [1, file, { data() {} }],
    ];
    for (const args of wrong) await assert.rejects(spawn(...args), { code: "INVALID_ARGUMENT" });
    await assert.rejects(spawn(1, `${file}.missing`), { code: "FILE" });
  });

  test("the thread example is exact", async () => {
    assert.equal((await node(example("thread-stripes"))).stdout.match(/exact/g).length, 3);
  });

  const noTorch = () =>
    spawnSync("python3", ["-c", "import importlib.util as u; assert u.find_spec('torch')"]).status !== 0 &&
    "python3 has no torch";
  test("GPU: the PyTorch example is exact", { skip: noGpu || noTorch() }, async () => {
    assert.equal((await node(example("pytorch"))).stdout.match(/exact/g).length, 2);
  });
});

describe("a world of one", () => {
  test("has every call", async (t) => {
    const gpu = await openFor(t, { backend: "cpu", check: true });
    const world = await join(gpu);
    assert.deepEqual([world.rank, world.size, world.localRank, world.data], [0, 1, 0, undefined]);
    const part = await world.device.upload(Float32Array.of(1, 2, 3));
    const window = await world.window(Float32Array, 3, { pinned: true });
    world.allReduce(part, "sum");
    world.broadcast(part, 0);
    world.allGather(part, window.at(0));
    world.barrier();
    window.fence();
    world.sendRecv(window.local, 0, window.local, 0);
    assert.deepEqual(await window.local.access((view) => [...view]), [1, 2, 3]);
  });

  test("refuses wrong arguments before anything is queued", async (t) => {
    const gpu = await openFor(t, { backend: "cpu" });
    const world = await join(gpu);
    const array = world.device.alloc(Int32Array, 4);
    const foreign = (await openFor(t, { backend: "cpu" })).devices[0].alloc(Int32Array, 4);
    await gpu.idle();
    const calls = [
      [() => join(Promise.resolve(gpu)), "INVALID_ARGUMENT"],
      [() => join(gpu, { timeout: -1 }), "INVALID_ARGUMENT"],
      [() => world.send(array, 1), "INVALID_ARGUMENT"],
      [() => world.send(array, 0, -1), "INVALID_ARGUMENT"],
      [() => world.recv(new Int32Array(4), 0), "INVALID_ARGUMENT"],
      [() => world.recv(foreign, 0), "WRONG_RUNTIME"],
      [() => world.sendRecv(array, 0, array, "0"), "INVALID_ARGUMENT"],
      [() => world.allReduce(array, "mean"), "INVALID_ARGUMENT"],
      [() => world.allGather(array, array.subarray(1)), "LENGTH_MISMATCH"],
      [() => world.window(Int32Array, -1), "INVALID_ARGUMENT"],
      [() => world.window(Int32Array, 1, { writeCombined: true }), "INVALID_ARGUMENT"],
      [() => world.barrier({ signal: AbortSignal.abort() }), "ABORTED"],
    ];
    for (const [call, code] of calls) await assert.rejects(call(), { code }, `${call}`);
    assert.equal(gpu.stats().pending, 0);
    assert.throws(() => gpu.record(() => world.barrier()), { code: "NOT_ALLOWED_HERE" });
  });

  test("is closed with its runtime, which cancels what is unmatched", async (t) => {
    const gpu = await openFor(t, { backend: "cpu" });
    const world = await join(gpu);
    const cancelled = assert.rejects(world.recv(world.device.alloc(Int32Array, 4), 0), { code: "CLOSED" });
    await gpu.close();
    await cancelled;
    await world.close();
  });
});
