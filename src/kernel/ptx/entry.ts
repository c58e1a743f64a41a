import type { Facts } from "../analysis/analyze.js";
import type { Procedure } from "../language/tree.js";
import type { Slots } from "../slots.js";
import { Assembly, literal, type Value } from "./assembly.js";
import { Careful } from "./careful.js";
import { type Form, Frame } from "./frame.js";
import { definitionsFor } from "./routines.js";
import { Border, Interior } from "./speculative.js";
import { Stages } from "./stages.js";

export const ENTRY = "gpuferry_kernel";
export const THREADS_PER_BLOCK = 256;

// Items are numbered row by row and dealt out to threads in that order, so every shape of extent fills the GPU alike.
// A thread's lanes are one block apart, which keeps each warp's accesses together.

function firstItem({ asm, form }: Frame): Value {
  const special = (name: string): Value => ({ type: "s32", register: asm.make("s32", "mov.u32", name) });
  const type = form.wide ? "s64" : "s32";
  const column = asm.convert(special("%ctaid.x"), type);
  const block = form.wide
    ? asm.make("s64", "mad.wide.s32", special("%ctaid.y").register, special("%nctaid.x").register, column)
    : column;
  return asm.compute(type, "mad.lo", block, THREADS_PER_BLOCK * form.lanes, asm.convert(special("%tid.x"), type));
}

/** By a multiplication, since an integer division takes dozens of instructions. */
function quotientBy(frame: Frame, item: Value, axis: number): string {
  const { asm } = frame;
  if (item.type === "s32") {
    const high = asm.make(
      "s32",
      "mul.hi.u32",
      item.register,
      frame.parameter("i32", `divisionMagic(extent[${axis}]) | 0`).register,
    );
    const sum = asm.compute("s32", "add", high, item.register).register;
    return asm.make("s32", "shr.u32", sum, frame.parameter("i32", `divisionShift(extent[${axis}])`).register);
  }
  // (item + ½) / extent is at least ½ / extent from any integer: further than two roundings take it, below 2^50 items.
  const middle = asm.compute("f64", "add.rn", asm.convert(item, "f64"), literal("f64", 0.5)).register;
  return asm.convert(
    asm.compute("f64", "mul.rn", middle, frame.parameter("f64", `1 / extent[${axis}]`).register),
    "s64",
  );
}

function indicesOf(frame: Frame, item: Value): Value[] {
  const { asm } = frame;
  const { type } = item;
  const indices: Value[] = [];
  let rest = item;
  for (let axis = frame.form.axes - 1; axis > 0; axis--) {
    const quotient = quotientBy(frame, rest, axis);
    const passed = asm.compute(type, "mul.lo", quotient, frame.size(`extent[${axis}]`).register);
    indices.unshift(asm.compute(type, "sub", rest.register, passed.register));
    rest = { type, register: quotient };
  }
  return [asm.compute(type, "add", rest.register, frame.size("plan.firstRow").register), ...indices];
}

function itemOfLane({ asm }: Frame, first: Value, lane: number): Value {
  return asm.compute(first.type, "add", first.register, lane * THREADS_PER_BLOCK);
}

function isItem(frame: Frame, item: Value): string {
  return frame.asm.compare("lt", item.type, item.register, frame.size("items").register);
}

/** Runs all of a thread's lanes together and returns, or else does nothing and carries on. */
function writeTogether(frame: Frame, facts: Facts, first: Value, Lane: typeof Interior | typeof Border): void {
  const { asm, procedure, form, slots } = frame;
  const stages = new Stages(asm);
  const staged = new Frame(stages, procedure, form, slots);
  if (Lane === Interior) stages.require(isItem(staged, itemOfLane(staged, first, form.lanes - 1)));
  const lanes = Array.from({ length: form.lanes }, (_, k) => {
    const item = itemOfLane(staged, first, k);
    const exists = Lane === Interior ? stages.logic("mov", 1) : isItem(staged, item);
    const lane = new Lane(staged, facts, indicesOf(staged, item), exists);
    lane.run(procedure.body);
    return lane;
  });
  const otherwise = asm.label();
  stages.flush(otherwise);
  for (const lane of lanes) lane.commit(frame);
  asm.emit("ret");
  asm.place(otherwise);
}

function writeInTurn(frame: Frame, facts: Facts, first: Value): void {
  const { asm, form, procedure } = frame;
  const [item, next, done] = [itemOfLane(frame, first, 0), asm.label(), asm.label()];
  asm.place(next);
  if (form.lanes > 1) asm.emit(".pragma", '"nounroll"');
  asm.emit(`@!${isItem(frame, item)} ret`);
  new Careful(frame, facts, indicesOf(frame, item), done).run(procedure.body);
  asm.place(done);
  if (form.lanes === 1) return;
  asm.emit(`add.${item.type}`, item.register, item.register, THREADS_PER_BLOCK);
  asm.emit(`@${asm.compare("lt", item.type, item.register, itemOfLane(frame, first, form.lanes).register)} bra`, next);
}

/** A whole PTX module. It uses nothing newer than sm_50, and the driver compiles it for the GPU at hand. */
export function writeModule(procedure: Procedure, facts: Facts, form: Form, slots: Slots): string {
  const asm = new Assembly();
  const frame = new Frame(asm, procedure, form, slots);
  const first = firstItem(frame);
  for (const Lane of form.lanes > 1 ? [Interior, Border] : []) writeTogether(frame, facts, first, Lane);
  writeInTurn(frame, facts, first);
  const parameters = slots.types.map((type, k) => `.param .${type.replace("i", "s")} p${k}`);
  const entry = asm.text(`.visible .entry ${ENTRY}(${parameters.join(", ")})\n.maxntid ${THREADS_PER_BLOCK}, 1, 1`);
  return `${[".version 6.0\n.target sm_50\n.address_size 64", ...definitionsFor(asm.callees), entry].join("\n\n")}\n`;
}
