import { LARGE_PARAMETER_BYTES, PARAMETER_BYTES } from "./parameters.js";

/**
 * A copy table starts with its number of entries and their mean number of tiles, rounded up (u32 each).
 * An entry holds its destination and source (u64 each), its bytes and its first tile (u32 each).
 */
export const TABLE_HEADER_BYTES = 8;
export const TABLE_ENTRY_BYTES = 24;

const VECTORS_PER_THREAD = 4;
/** A block moves one tile: this many bytes for each of its threads, of which there are at least 32. */
export const BYTES_PER_THREAD = 16 * VECTORS_PER_THREAD;

/** A launch pays for the whole of its table, so there is a kernel for each of a few capacities. */
export function tableCapacities(largeParameters: boolean): number[] {
  const fitting = (bytes: number) => Math.floor((bytes - TABLE_HEADER_BYTES) / TABLE_ENTRY_BYTES);
  return [8, fitting(PARAMETER_BYTES), ...(largeParameters ? [fitting(LARGE_PARAMETER_BYTES)] : [])];
}

export function tableBytes(capacity: number): number {
  return TABLE_HEADER_BYTES + capacity * TABLE_ENTRY_BYTES;
}

/** The module with `fill` and each `copy_<capacity>`. */
export function builtinPtx(largeParameters: boolean): string {
  const header = largeParameters ? ".version 8.1\n.target sm_70" : ".version 6.0\n.target sm_50";
  return [header, ".address_size 64", FILL, ...tableCapacities(largeParameters).map(copyKernel)].join("\n");
}

function repeat(count: number, line: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => line(index)).join("\n  ");
}

/**
 * Splits the %bytes at %to into %head bytes, %vectors aligned runs of 16, and a tail. Threads 0 to 15 take a byte of
 * the head each, and 16 to 31 one of the tail: where %hasEdge, the thread's byte is at offset %edge.
 */
const SPLIT = `
  neg.s64 %head, %to;
  and.b64 %head, %head, 15;
  min.u64 %head, %head, %bytes;
  sub.u64 %vectors, %bytes, %head;
  shr.u64 %vectors, %vectors, 4;
  mad.lo.u64 %edge, %vectors, 16, %head;
  add.u64 %edge, %edge, %thread;
  sub.u64 %edge, %edge, 16;
  setp.lt.u64 %p, %thread, 16;
  selp.u64 %edge, %thread, %edge, %p;
  selp.u64 %edgeEnd, %head, %bytes, %p;
  setp.lt.u64 %hasEdge, %edge, %edgeEnd;`;

const FILL = `
.visible .entry fill(.param .u64 to, .param .u64 bytes, .param .u32 low, .param .u32 high) {
  .reg .pred %p, %hasEdge;
  .reg .b32 %low, %high, %byte, %block, %blocks, %threads;
  .reg .b64 %to, %bytes, %head, %vectors, %edge, %edgeEnd, %thread, %stride, %at;
  ld.param.u64 %to, [to];
  ld.param.u64 %bytes, [bytes];
  ld.param.u32 %low, [low];
  ld.param.u32 %high, [high];
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %thread, %tid.x;
  mad.wide.u32 %thread, %block, %threads, %thread;
  mul.wide.u32 %stride, %blocks, %threads;
  ${SPLIT}
  add.u64 %at, %to, %edge;
  cvt.u32.u64 %byte, %at;
  and.b32 %byte, %byte, 7;
  prmt.b32 %byte, %low, %high, %byte;
  @%hasEdge st.global.u8 [%at], %byte;
  add.u64 %to, %to, %head;
NEXT:
  setp.ge.u64 %p, %thread, %vectors;
  @%p ret;
  mad.lo.u64 %at, %thread, 16, %to;
  st.global.v4.u32 [%at], {%low, %high, %low, %high};
  add.u64 %thread, %thread, %stride;
  bra NEXT;
}`;

/** Finds the block's entry by bisection, from a first guess that is right when all entries are equally long. */
const FIND_TILE = `
  mov.u32 %tile, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mul.lo.u32 %tileBytes, %threads, ${BYTES_PER_THREAD};
  mov.u64 %table, table;
  mov.u32 %low, 0;
  ld.param.v2.u32 {%high, %guess}, [table];
  div.u32 %guess, %tile, %guess;
SEARCH:
  mad.wide.u32 %entry, %guess, ${TABLE_ENTRY_BYTES}, %table;
  ld.param.v2.u32 {%length, %first}, [%entry + ${TABLE_HEADER_BYTES + 16}];
  cvt.u64.u32 %bytes, %length;
  setp.lt.u32 %before, %tile, %first;
  sub.u32 %first, %tile, %first;
  mul.wide.u32 %offset, %first, %tileBytes;
  setp.lt.u64 %p, %offset, %bytes;
  @%p bra.uni FOUND;
  @%before mov.u32 %high, %guess;
  @!%before add.u32 %low, %guess, 1;
  add.u32 %guess, %low, %high;
  shr.u32 %guess, %guess, 1;
  bra.uni SEARCH;
FOUND:
  ld.param.u64 %to, [%entry + ${TABLE_HEADER_BYTES}];
  ld.param.u64 %from, [%entry + ${TABLE_HEADER_BYTES + 8}];
  add.u64 %to, %to, %offset;
  add.u64 %from, %from, %offset;
  sub.u64 %bytes, %bytes, %offset;
  cvt.u64.u32 %at, %tileBytes;
  min.u64 %bytes, %bytes, %at;`;

const word = (vector: number, index: number) => `%word${8 * vector + index}`;
const quad = (vector: number, first: number) => `{${[0, 1, 2, 3].map((index) => word(vector, first + index))}}`;

/** A skewed source takes two aligned loads. Each holds a byte that is wanted, so neither leaves the source's pages. */
const loadVector = (vector: number) => `
  mad.wide.u32 %index${vector}, %threads, ${vector}, %thread;
  setp.lt.u64 %has${vector}, %index${vector}, %vectors;
  setp.ne.and.u32 %p, %skew, 0, %has${vector};
  mad.lo.u64 %at, %index${vector}, 16, %from;
  @%has${vector} ld.global.v4.u32 ${quad(vector, 0)}, [%at];
  @%p ld.global.v4.u32 ${quad(vector, 4)}, [%at + 16];`;

/** Shifts the 32 loaded bytes down by the skew: by 8 bytes, by 4, and by the bits that remain. */
const storeVector = (vector: number) => `
  ${repeat(6, (i) => `selp.b32 ${word(vector, i)}, ${word(vector, i + 2)}, ${word(vector, i)}, %by8;`)}
  ${repeat(5, (i) => `selp.b32 ${word(vector, i)}, ${word(vector, i + 1)}, ${word(vector, i)}, %by4;`)}
  ${repeat(4, (i) => `shf.r.wrap.b32 ${word(vector, i)}, ${word(vector, i)}, ${word(vector, i + 1)}, %bits;`)}
  mad.lo.u64 %at, %index${vector}, 16, %to;
  @%has${vector} st.global.v4.u32 [%at], ${quad(vector, 0)};`;

/** All of a thread's loads come before its first store, so that a far source costs one round trip. */
const copyKernel = (capacity: number) => `
.visible .entry copy_${capacity}(.param .align 8 .b8 table[${tableBytes(capacity)}]) {
  .reg .pred %p, %before, %hasEdge, %by8, %by4, %has<${VECTORS_PER_THREAD}>;
  .reg .b32 %tile, %threads, %tileBytes, %low, %high, %guess, %length, %first, %byte, %skew, %bits;
  .reg .b32 %word<${8 * VECTORS_PER_THREAD}>;
  .reg .b64 %table, %entry, %offset, %to, %from, %bytes, %head, %vectors, %edge, %edgeEnd, %edgeTo, %thread, %at;
  .reg .b64 %index<${VECTORS_PER_THREAD}>;
  ${FIND_TILE}
  cvt.u64.u32 %thread, %tid.x;
  ${SPLIT}
  add.u64 %at, %from, %edge;
  add.u64 %edgeTo, %to, %edge;
  @%hasEdge ld.global.u8 %byte, [%at];
  add.u64 %to, %to, %head;
  add.u64 %from, %from, %head;
  cvt.u32.u64 %skew, %from;
  and.b32 %skew, %skew, 15;
  and.b64 %from, %from, -16;
  setp.ge.u32 %by8, %skew, 8;
  and.b32 %bits, %skew, 4;
  setp.ne.u32 %by4, %bits, 0;
  shl.b32 %bits, %skew, 3;
  ${repeat(VECTORS_PER_THREAD, loadVector)}
  ${repeat(VECTORS_PER_THREAD, storeVector)}
  @%hasEdge st.global.u8 [%edgeTo], %byte;
  ret;
}`;
