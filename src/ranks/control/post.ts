import { FerryError } from "../../base/errors.js";
import { libc } from "../../base/libc.js";
import type { Poller } from "../../schedule/pump.js";
import type { Scheduler } from "../../schedule/scheduler.js";
import type { Channel, Inbox } from "./channel.js";
import { type Letter, type Opened, seal, unseal } from "./letter.js";
import type { Messages } from "./messages.js";
import { Vigil } from "./vigil.js";

/** A part of a world that waits for messages. */
export interface Party {
  readonly isWaiting: boolean;
  /** Set while a rank that is driving its work should stay for the answer. */
  readonly isPressing?: boolean;
  /** The rank has gone, and will answer nothing. */
  onGone?(rank: number, failure: FerryError): void;
}

type Handler<Kind extends keyof Messages> = (message: Messages[Kind], from: number) => void;

/** How long a rank polls in vain before it sleeps. Without a bell, only a timer wakes it, so it polls for longer. */
const PATIENCE_MS = { crowded: 0.05, withBell: 2, withoutBell: 20 };
/** An answer this soon after falling asleep suggests that its sender was waiting for this very core. */
const SUSPECT_SLEEP_MS = 1;
/** Yielding is slow in some sandboxes, so a rank does it only for a while after such a sign. */
const YIELD_FOR_MS = 100;
/** Reading the clock, and yielding, take longer than the rest of a poll, and a letter may come meanwhile. */
const POLLS_PER_GLANCE = 8;
const NAP_MS = { withBell: 100, withoutBell: 1 };

/** Sends and hands out the messages of one world. It polls only while somebody waits, and sleeps when nothing comes. */
export class Post implements Poller, Inbox {
  /** Counts by rank, from which a deadlock can be told. */
  readonly sent: number[];
  readonly received: number[];
  /** By rank, why it will answer nothing. */
  readonly gone: (FerryError | undefined)[] = [];
  readonly vigil: Vigil;
  /** Looks for news that comes by no letter, and returns whether there was any. */
  lookout: (() => boolean) | undefined = undefined;
  private readonly channelTo: Channel[] = [];
  private readonly handlers = new Map<string, Handler<never>>();
  private readonly parties: Party[] = [];
  private readonly conditions = new Set<() => void>();
  private readonly patienceMs: number;
  private state: "idle" | "polling" | "asleep" | "closed" = "idle";
  private quietPolls = 0;
  private quietSince = 0;
  private asleepSince = 0;
  private contestedUntil = 0;
  private inPoll = false;

  /** It is `crowded` when a rank that spins would keep another from its core. */
  constructor(
    private readonly scheduler: Scheduler,
    readonly rank: number,
    readonly size: number,
    private readonly channels: readonly Channel[],
    crowded: boolean,
  ) {
    this.sent = new Array(size).fill(0);
    this.received = new Array(size).fill(0);
    const bell = channels.every((channel) => channel.hasBell) ? "withBell" : "withoutBell";
    this.patienceMs = PATIENCE_MS[crowded && bell === "withBell" ? "crowded" : bell];
    this.vigil = new Vigil(NAP_MS[bell], () => this.peek());
    for (const channel of channels) {
      for (const peer of channel.ranks) this.channelTo[peer] = channel;
      channel.open(this);
    }
  }

  get external(): boolean {
    return !this.parties.some((party) => party.isPressing);
  }

  get isFlushed(): boolean {
    for (const channel of this.channels) if (channel.isBusy) return false;
    return true;
  }

  admit(party: Party): void {
    this.parties.push(party);
  }

  on<Kind extends keyof Messages>(kind: Kind, handler: Handler<Kind>): void {
    this.handlers.set(kind, handler as Handler<never>);
  }

  send<Kind extends keyof Messages>(to: number, kind: Kind, message: Messages[Kind], urgent: boolean = false): void {
    if (this.gone[to] || this.state === "closed") return;
    if (kind !== "standstill") this.sent[to]++;
    this.channelTo[to].send(to, seal([kind, message] as unknown as Opened), urgent);
    this.wake();
  }

  sendToOthers<Kind extends keyof Messages>(kind: Kind, message: Messages[Kind], urgent: boolean = false): void {
    for (let to = 0; to < this.size; to++) if (to !== this.rank) this.send(to, kind, message, urgent);
  }

  /** Polls until `holds`, or for `limitMs`. */
  until(holds: () => boolean, limitMs: number = Infinity): Promise<void> {
    const deadline = performance.now() + limitMs;
    return new Promise((resolve) => {
      const check = (): void => {
        if (!holds() && performance.now() < deadline) return;
        this.conditions.delete(check);
        resolve();
      };
      this.conditions.add(check);
      this.wake();
    });
  }

  wake(): void {
    this.quietSince = 0;
    if (this.state === "polling" || this.state === "closed") return;
    if (this.state === "asleep") this.setAsleep(false);
    this.state = "polling";
    this.scheduler.pump.add(this);
  }

  poll(): boolean {
    if (this.state !== "polling" || this.inPoll) return false;
    const moved = this.collect();
    if (moved) this.quietSince = 0;
    else if (this.isFlushed) this.rest();
    return moved;
  }

  /** Reads what has come. */
  collect(): boolean {
    if (this.inPoll) return false;
    let moved = false;
    this.inPoll = true;
    try {
      for (const channel of this.channels) moved = channel.poll() || moved;
      if (this.lookout) moved = this.lookout() || moved;
      if (this.scheduler.lost) this.abandon(this.scheduler.lost);
    } catch (error) {
      this.abandon(error as FerryError);
    }
    this.inPoll = false;
    if (this.conditions.size > 0) for (const check of this.conditions) check();
    return moved;
  }

  deliver(from: number, letter: Letter): void {
    if (this.gone[from]) return;
    try {
      const [kind, message] = unseal(letter);
      if (kind !== "standstill") this.received[from]++;
      (this.handlers.get(kind) as Handler<never>)(message as never, from);
    } catch (cause) {
      const problem = `Rank ${from} sent a message that this rank cannot use (${(cause as Error).message})`;
      this.lose(from, new FerryError("BAD_FORMAT", `${problem}. Run one version of gpuferry on all ranks.`, { cause }));
      if (this.channelTo[from].ranks.length === 1) this.channelTo[from].close();
    }
  }

  hangUp(from: number, how: string): void {
    this.lose(from, new FerryError("RANK_LOST", `Rank ${from} ${how}, so it cannot take part. Look at its output.`));
  }

  close(): void {
    this.setAsleep(false);
    this.state = "closed";
    this.scheduler.pump.remove(this);
    for (const channel of this.channels) channel.close();
  }

  /** This rank cannot go on. The others learn of it as they would of its death. */
  private abandon(failure: FerryError): void {
    for (const channel of this.channels) channel.close();
    for (let rank = 0; rank < this.size; rank++) this.lose(rank, failure);
  }

  private lose(rank: number, failure: FerryError): void {
    if (this.gone[rank]) return;
    this.gone[rank] = failure;
    for (const party of this.parties) party.onGone?.(rank, failure);
  }

  private get isAwaited(): boolean {
    for (const party of this.parties) if (party.isWaiting) return true;
    return this.conditions.size > 0;
  }

  private rest(): void {
    if (!this.isAwaited) {
      this.state = "idle";
      this.scheduler.pump.remove(this);
      return;
    }
    if (++this.quietPolls % POLLS_PER_GLANCE !== 0) return;
    const now = performance.now();
    this.quietSince ||= now;
    if (now < this.contestedUntil) libc().sched_yield();
    if (now - this.quietSince < this.patienceMs || !this.external) return;
    this.state = "asleep";
    this.scheduler.pump.remove(this);
    this.setAsleep(true);
    // A message sent just before the others could see that this rank sleeps has rung no bell.
    this.peek();
  }

  private peek(): void {
    if (this.collect() || !this.isAwaited) this.wake();
  }

  private setAsleep(asleep: boolean): void {
    const now = performance.now();
    if (asleep) this.asleepSince = now;
    else if (now - this.asleepSince < SUSPECT_SLEEP_MS) this.contestedUntil = now + YIELD_FOR_MS;
    for (const channel of this.channels) channel.sleep(asleep);
    if (asleep) this.vigil.begin();
    else this.vigil.end();
  }
}
