// Runs a kernel below the runtime, on JavaScript arrays: to reach its PTX without a GPU, and to give it any windows.
import { addressOf } from "../../dist/src/base/native.js";
import { decodeMiss } from "../../dist/src/kernel/program.js";
import { runPtx } from "./ptx-machine.js";

const TAG = 2 ** 24 - 1;

/** `elements` standing for the indices from `begin` on. */
export function windowOver(elements, { begin = 0, halo = 0, period = 0, mirrors = [] } = {}) {
  const end = begin + elements.length;
  return {
    arrays: [elements, ...mirrors.map((mirror) => mirror.elements)],
    origin: addressOf(elements) - begin * elements.BYTES_PER_ELEMENT,
    length: period || end,
    readBegin: begin,
    readEnd: end,
    ownBegin: begin + halo,
    ownEnd: end - halo,
    period,
    mirrors: mirrors
      .map((mirror) => windowOver(mirror.elements, mirror))
      .map(({ origin, readBegin, readEnd }) => ({ origin, begin: readBegin, end: readEnd })),
  };
}

/** Any access outside `arrays` throws. */
function memoryOf(arrays) {
  const regions = arrays.map((array) => ({
    start: addressOf(array),
    view: new DataView(array.buffer, array.byteOffset, array.byteLength),
  }));
  const access = (method, address, ...rest) => {
    const at = Number(address);
    const region = regions.find(({ start, view }) => at >= start && at < start + view.byteLength);
    if (!region) throw new RangeError("the PTX touched memory outside its arrays");
    return region.view[method](at - region.start, ...rest, true);
  };
  return {
    load: (type, address) => access(`get${type}`, address),
    store: (type, address, value) => access(`set${type}`, address, value),
  };
}

/** `args` holds numbers, TypedArrays and windows, by name. */
export function bindDirectly({ program }, backend, extent, args, rows = [0, extent[0]]) {
  const record = new Float64Array(2);
  const cell = new BigUint64Array([BigInt(addressOf(record))]);
  const values = program.parameters.map(({ name, check }) =>
    check ? check(args[name]) : ArrayBuffer.isView(args[name]) ? windowOver(args[name]) : args[name],
  );
  const [firstRow, endRow] = rows;
  const plan = {
    backend,
    extent,
    firstRow,
    endRow,
    args: values,
    faultCell: addressOf(cell),
    tag: TAG,
    reads: [],
    writes: [],
  };
  return {
    launch: program.bind(plan),
    record,
    arrays: [record, cell, ...values.flatMap((value) => value.arrays ?? [])],
  };
}

/**
 * Returns the miss, if there was one. The engine is "host" or "ptx". Of a large launch, PTX runs only the blocks that
 * `blocks(count)` lists.
 */
export function runDirectly(engine, kernel, extent, args, { rows, blocks } = {}) {
  const { launch, record, arrays } = bindDirectly(kernel, engine === "host" ? "cpu" : "cuda", extent, args, rows);
  if (engine === "host") {
    const work = launch.image.host(launch.values);
    for (let begin = 0; begin < work.items; begin += 37) work.run(begin, Math.min(work.items, begin + 37));
  } else {
    const count = launch.grid[0] * launch.grid[1];
    runPtx(launch, memoryOf(arrays), blocks?.(count) ?? Array.from({ length: count }, (_, k) => k));
  }
  if (arrays[0][0] === 0) return undefined;
  const { tag, ...miss } = decodeMiss(...record);
  if (tag !== TAG) throw new Error(`the miss has the tag ${tag}`);
  return miss;
}
