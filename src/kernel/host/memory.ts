import { arrayOver, type DType } from "../../base/dtype.js";
import { bufferAt } from "../../base/native.js";
import { GiB } from "../../base/text.js";
import { missCode } from "../program.js";

type Element = number | bigint;
type Elements = { [index: number]: Element; readonly length: number };

/** One view cannot pass 4 GiB on Node 20, so a larger array is seen in pages. */
const PAGE_BYTES = 2 * GiB;
const MAX_CACHED_VIEWS = 512;

const views = new Map<number, { dtype: DType; view: Elements }[]>();
let cachedViews = 0;

/** A view owns nothing, so one that outlives its memory does no harm, and is right again when the address is reused. */
function viewAt(dtype: DType, address: number, length: number): Elements {
  const cached = views.get(address)?.find((entry) => entry.dtype === dtype && entry.view.length === length);
  if (cached) return cached.view;
  if (++cachedViews % MAX_CACHED_VIEWS === 0) views.clear();
  const view = arrayOver(dtype, bufferAt(address, length * dtype.BYTES_PER_ELEMENT));
  views.set(address, [...(views.get(address) ?? []), { dtype, view }]);
  return view;
}

/** `count` elements of an array, from index `begin` on. */
export class HostStretch {
  private readonly pages: Elements[] = [];
  private readonly pageLength: number;

  constructor(
    private readonly dtype: DType,
    private readonly origin: number,
    readonly begin: number,
    private readonly count: number,
  ) {
    this.pageLength = PAGE_BYTES / dtype.BYTES_PER_ELEMENT;
  }

  page(number: number): Elements {
    const skipped = number * this.pageLength;
    const address = this.origin + (this.begin + skipped) * this.dtype.BYTES_PER_ELEMENT;
    this.pages[number] ??= viewAt(this.dtype, address, Math.min(this.pageLength, this.count - skipped));
    return this.pages[number];
  }

  has(index: number): boolean {
    return Number.isInteger(index) && index >= this.begin && index < this.begin + this.count;
  }

  get(index: number): Element {
    const number = Math.floor((index - this.begin) / this.pageLength);
    return this.page(number)[index - this.begin - number * this.pageLength];
  }

  set(index: number, value: Element): void {
    const number = Math.floor((index - this.begin) / this.pageLength);
    this.page(number)[index - this.begin - number * this.pageLength] = value;
  }
}

/** Thrown out of generated code by an access that misses. */
export class Missed {
  constructor(
    private readonly parameter: number,
    private readonly writing: boolean,
    private readonly index: number,
  ) {}

  report(faultCell: number, tag: number): void {
    const address = Number(new BigUint64Array(bufferAt(faultCell, 8))[0]);
    new Float64Array(bufferAt(address, 16)).set([missCode(tag, this.parameter, this.writing), this.index]);
  }
}

// Generated code reaches a stretch's first page by itself, and calls these for every other index.

export function readSlowly(parameter: number, readable: HostStretch, period: number, index: number): Element {
  if (readable.has(index)) return readable.get(index);
  if (Number.isInteger(index)) {
    if (readable.has(index - period)) return readable.get(index - period);
    if (readable.has(index + period)) return readable.get(index + period);
  }
  throw new Missed(parameter, false, index);
}

export function writeSlowly(
  parameter: number,
  owned: HostStretch,
  mirrors: HostStretch[],
  index: number,
  value: Element,
): void {
  if (!owned.has(index)) throw new Missed(parameter, true, index);
  owned.set(index, value);
  for (const mirror of mirrors) if (mirror.has(index)) mirror.set(index, value);
}

export function ownedElement(parameter: number, owned: HostStretch, index: number): Element {
  if (!owned.has(index)) throw new Missed(parameter, true, index);
  return owned.get(index);
}
