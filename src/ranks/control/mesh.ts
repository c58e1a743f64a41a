import { once } from "node:events";
import { existsSync, rmdirSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { asFerryError, FerryError } from "../../base/errors.js";
import { containerId } from "../../memory/remote.js";
import { Segment, type SegmentAddress } from "../../memory/segment.js";
import { MAILBOX_BYTES, Mailbox } from "./mailbox.js";

const RETRY_MS = 4;
const MOST_LINE_BYTES = 1024;

export interface MeshPlan {
  readonly rank: number;
  /** The other ranks of this machine. */
  readonly peers: readonly number[];
  readonly folder: string;
  /** Told who is still missing. It throws to give up. */
  check(missing: readonly number[]): void;
}

/** Gives every two ranks of a machine a socket and a mailbox. The higher rank calls the lower. */
export async function connectMesh(plan: MeshPlan): Promise<Mailbox[]> {
  const mesh = new Mesh(plan);
  const server = createServer((socket) => mesh.answer(socket));
  try {
    await once(server.listen(mesh.pathOf(plan.rank)), "listening");
    while (!mesh.advance()) await sleep(RETRY_MS);
    return [...mesh.mailboxes.values()];
  } catch (error) {
    for (const mailbox of mesh.mailboxes.values()) mailbox.close();
    throw asFerryError(error, "TRANSPORT", `Rank ${plan.rank} could not connect to the ranks of its machine`);
  } finally {
    for (const socket of mesh.greeting) socket.destroy();
    server.close();
    try {
      rmdirSync(plan.folder);
    } catch {
      // Another rank's socket is still there, and that rank will remove it.
    }
  }
}

class Mesh {
  readonly mailboxes = new Map<number, Mailbox>();
  /** Sockets that have no mailbox yet. */
  readonly greeting = new Set<Socket>();
  private readonly calling = new Set<number>();
  private failure: FerryError | undefined = undefined;

  constructor(private readonly plan: MeshPlan) {}

  pathOf(rank: number): string {
    return join(this.plan.folder, String(rank));
  }

  /** Returns whether all are connected. */
  advance(): boolean {
    const { rank, peers } = this.plan;
    this.forgetQuitters();
    const missing = peers.filter((peer) => !this.mailboxes.has(peer));
    if (missing.length === 0) return true;
    if (this.failure) throw this.failure;
    this.plan.check(missing);
    for (const peer of missing)
      if (peer < rank && !this.calling.has(peer) && existsSync(this.pathOf(peer))) this.call(peer);
    return false;
  }

  answer(socket: Socket): Promise<void> {
    return this.greet(socket, async () => {
      const { rank, container } = (await readLine(socket)) as { rank: number; container: string };
      if (!this.plan.peers.includes(rank) || this.mailboxes.has(rank)) throw new Error("It is no rank of this job.");
      const segment = Segment.create(MAILBOX_BYTES, container !== containerId());
      try {
        writeLine(socket, segment.address);
        await readLine(socket);
      } catch (error) {
        segment.close();
        throw error;
      }
      segment.withdraw();
      this.mailboxes.set(rank, new Mailbox(rank, socket, segment, true));
    });
  }

  /** A rank whose join has timed out may try again, and then needs a new mailbox. */
  private forgetQuitters(): void {
    for (const [peer, mailbox] of this.mailboxes) {
      if (!mailbox.isAbandoned) continue;
      mailbox.close();
      this.mailboxes.delete(peer);
    }
  }

  private async call(peer: number): Promise<void> {
    this.calling.add(peer);
    const socket = connect(this.pathOf(peer));
    await this.greet(socket, async () => {
      writeLine(socket, { rank: this.plan.rank, container: containerId() });
      const segment = Segment.open((await readLine(socket)) as SegmentAddress);
      writeLine(socket, {});
      this.mailboxes.set(peer, new Mailbox(peer, socket, segment, false));
    });
    this.calling.delete(peer);
  }

  /** A caller that hangs up or talks nonsense is dropped. Only trouble on this side ends the join. */
  private async greet(socket: Socket, exchange: () => Promise<void>): Promise<void> {
    socket.on("error", () => {});
    this.greeting.add(socket);
    try {
      await exchange();
    } catch (error) {
      if (error instanceof FerryError) this.failure ??= error;
      socket.destroy();
    }
    this.greeting.delete(socket);
  }
}

function writeLine(socket: Socket, value: object): void {
  socket.write(`${JSON.stringify(value)}\n`);
}

/** Whatever follows the line is a bell, which can be dropped because a new mailbox is polled anyway. */
async function readLine(socket: Socket): Promise<unknown> {
  let text = "";
  for await (const piece of socket.iterator({ destroyOnReturn: false })) {
    text += piece;
    if (text.includes("\n") || text.length > MOST_LINE_BYTES) break;
  }
  return JSON.parse(text.slice(0, text.indexOf("\n")));
}
