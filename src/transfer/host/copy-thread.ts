import { isMainThread, Worker, workerData } from "node:worker_threads";
import { libc } from "../../base/libc.js";
import { behindShield } from "../../base/shield.js";
import { Board } from "./board.js";

interface Orders {
  readonly copyBoard: SharedArrayBuffer;
  readonly shield: Int32Array;
  /** This thread and those that it starts. */
  readonly threads: number;
}

/**
 * Starts one thread, which starts the rest, so that the caller pays for one. Ending it ends them all. Should none
 * start, the caller sees nobody present and does the jobs itself.
 */
export function startCopyThreads(orders: Orders, onError: () => void): Worker {
  // The program's own flags and preloads mean nothing here, and some of them would stop a worker from starting.
  const worker = new Worker(new URL(import.meta.url), { workerData: orders, execArgv: [], env: {} });
  worker.on("error", onError).unref();
  return worker;
}

if (!isMainThread && workerData?.copyBoard) {
  const { copyBoard, shield, threads }: Orders = workerData;
  for (let started = 1; started < threads; started++) startCopyThreads({ copyBoard, shield, threads: 1 }, () => {});
  behindShield(shield, libc);
  new Board(copyBoard).serve();
}
