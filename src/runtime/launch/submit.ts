import type { Compilation } from "../../kernel/program.js";
import { NO_SPANS } from "../../memory/block.js";
import { commandOperation, type Operation, taskOperation } from "../../schedule/operation.js";
import type { Engine } from "../engine.js";
import type { Share } from "./share.js";

/** A kernel with no loop runs this many indices in about the time that its launch takes. */
const BRIEF_INDICES = 2 ** 20;
/** A CUDA kernel or a loop may take any time, but on so few indices it rarely does. */
const BRIEF_INDICES_IF_LOOPING = 2 ** 16;

/** Queues one share of a launch on its device's compute lane. */
export function submitShare(engine: Engine, share: Share): void {
  const { scheduler, recorder, missRecords } = engine;
  const { program } = share.call;
  share.lane ??= scheduler.lanes.of(share.place, "compute");
  const checksBounds = program.language === "typescript";
  const record = checksBounds && !recorder ? missRecords.take(share) : undefined;
  if (checksBounds && recorder) recorder.missCell ??= missRecords.take(undefined);
  try {
    const command = share.bind(record ?? recorder?.missCell, recorder?.launches.length ?? 0);
    const operation = commandOperation(command, "changes", share.lane);
    operation.verdict = record;
    operation.brief = share.size <= (program.mayRunLong ? BRIEF_INDICES_IF_LOOPING : BRIEF_INDICES);
    const compilation = program.prepare(share.place.gpu);
    if (compilation && recorder) recorder.compilations.add(whenCompiled(engine, compilation));
    else if (compilation) operation.follow(whenCompiled(engine, compilation));
    recorder?.launches.push(share);
    scheduler.add(operation);
  } catch (error) {
    record?.check();
    throw error;
  }
}

function whenCompiled({ scheduler, compilations }: Engine, compilation: Compilation): Operation {
  const known = compilations.get(compilation);
  if (known) return known;
  const poller = {
    poll: (): boolean => {
      if (!compilation.poll()) return false;
      scheduler.pump.remove(poller);
      compilations.delete(compilation);
      scheduler.conclude(operation);
      return true;
    },
  };
  const start = (): void => scheduler.pump.add(poller);
  const operation = taskOperation({ reads: NO_SPANS, writes: NO_SPANS, effect: "none" }, { awaits: "done", start });
  compilations.set(compilation, operation);
  return scheduler.addLive(operation);
}
