import { isMainThread, Worker, workerData } from "node:worker_threads";
import { libc } from "../../base/libc.js";
import { behindShield } from "../../base/shield.js";
import { Board } from "./board.js";

interface Orders {
  readonly copyBoard: SharedArrayBuffer;
  readonly shield: Int32Array;
  readonly threads: number;
  /** The first starts the others. */
  readonly index: number;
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
  const { copyBoard, shield, threads, index }: Orders = workerData;
  for (let other = 1; index === 0 && other < threads; other++)
    startCopyThreads({ ...workerData, index: other }, () => {});
  behindShield(shield, libc);
  new Board(copyBoard).serve(index / threads);
}
