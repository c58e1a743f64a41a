import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { finished } from "node:stream/promises";
import { PYTHON, peerFile } from "./paths.js";
import type { Case, Figure } from "./workload.js";

interface Reply {
  readonly versions?: string;
  readonly figures?: Figure[];
  readonly error?: string;
}

const START_LIMIT_MS = 120_000;
const REPLY_LIMIT_MS = 20_000;

/** The Python process that runs the PyTorch and CuPy peers. It sleeps between requests. */
export class Peers {
  /** The libraries' versions, or why they are not there. */
  readonly started: Promise<Reply>;
  running = true;
  readonly #child;
  readonly #lines;
  /** Several cases may share one peer. */
  readonly #replies = new Map<string, Reply>();
  #complaints = "";

  constructor(folder: string) {
    // In a process group of its own, so that its partner process can be ended with it.
    this.#child = spawn(PYTHON, ["-B", peerFile("server.py")], {
      env: { ...process.env, BENCH_FOLDER: folder },
      detached: true,
    });
    const complain = (text: unknown) => {
      this.#complaints = `${this.#complaints}${text}`.slice(-1500);
    };
    this.#child.on("error", complain);
    this.#child.stdin.on("error", complain);
    this.#child.stderr.on("data", complain);
    this.#lines = createInterface(this.#child.stdout)[Symbol.asyncIterator]();
    process.on("exit", () => this.stop());
    this.started = this.#reply(START_LIMIT_MS);
  }

  async ask(peer: NonNullable<Case["peer"]>): Promise<Reply> {
    const request = JSON.stringify(peer);
    if (!this.#replies.has(request)) {
      await this.started;
      this.#child.stdin.write(`${request}\n`);
      this.#replies.set(request, await this.#reply(REPLY_LIMIT_MS));
    }
    return this.#replies.get(request) as Reply;
  }

  stop(): void {
    const { pid } = this.#child;
    if (!this.running) return;
    this.running = false;
    try {
      if (pid) process.kill(-pid, "SIGKILL");
    } catch {
      // It has ended by itself.
    }
  }

  async #reply(limitMs: number): Promise<Reply> {
    const timer = setTimeout(() => {
      this.#complaints += `\nNo answer within ${limitMs / 1000} s.`;
      this.stop();
    }, limitMs);
    const { done, value } = await this.#lines.next();
    clearTimeout(timer);
    if (!done) return JSON.parse(value);
    this.stop();
    await finished(this.#child.stderr);
    return { error: this.#complaints.trim() };
  }
}
