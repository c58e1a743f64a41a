import { checkOptions, checkSignal } from "../runtime/arguments.js";
import { Ferry } from "../runtime/runtime.js";
import type { Runtime } from "../runtime/types.js";
import { Member } from "./member.js";
import { muster } from "./muster.js";
import { Patience } from "./patience.js";
import { joinTimeout } from "./settings.js";
import type { JoinOptions, World } from "./types.js";
import { RankWorld } from "./world.js";

/** Settles once all the joins so far have. */
let allJoins: Promise<void> = Promise.resolve();

/** Meets the other ranks that `spawn`, `mpirun` or `srun` started. A program started alone gets a world of one. */
export async function join<Data = unknown>(gpu: Runtime, given?: JoinOptions): Promise<World<Data>> {
  const joining = joinAfter<Data>(allJoins, gpu, given);
  allJoins = Promise.allSettled([allJoins, joining]).then(() => {});
  return joining;
}

async function joinAfter<Data>(earlierJoins: Promise<void>, gpu: Runtime, given?: JoinOptions): Promise<World<Data>> {
  const engine = Ferry.engineOf(gpu);
  engine.enterLive("join");
  const options = checkOptions(given, "join", ["timeout", "signal"]);
  const patience = new Patience(joinTimeout(options.timeout), checkSignal(options.signal));
  const roll = await muster(patience);
  const member = new Member(engine, roll);
  try {
    engine.checkOpen("join");
    await member.arrive(patience, earlierJoins);
    return new RankWorld(member, roll.data as Data);
  } catch (error) {
    await member.leave();
    throw error;
  }
}
