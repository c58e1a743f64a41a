import { type DType, dtypeNamed } from "../base/dtype.js";
import { FerryError } from "../base/errors.js";
import { isCount } from "../base/numbers.js";
import { KiB, show } from "../base/text.js";
import { checkShape } from "./arguments.js";
import type { ShareToken } from "./types.js";

const MOST_TOKEN_CHARACTERS = 16 * KiB;

function badToken(problem: string): FerryError {
  return new FerryError("BAD_FORMAT", `The token cannot be attached: ${problem}. Pass what share gave, unchanged.`);
}

/** A token, or its JSON text, with every field checked. */
export function checkToken(given: unknown): ShareToken & { readonly type: DType } {
  const token = typeof given === "string" ? parse(given) : given;
  if (typeof token !== "object" || token === null || token instanceof Promise) throw badToken(`it is ${show(token)}`);
  const { handle, offset, dtype, shape, uuid, owner } = token as ShareToken;
  const isText = (value: unknown): boolean => typeof value === "string" && value.length <= KiB;
  if (!isText(handle) || !/^[0-9a-f]{128}$/i.test(handle)) throw badToken("its handle is not 128 hex digits");
  const type = dtypeNamed(dtype);
  if (!type) throw badToken(`its dtype, ${show(dtype)}, is not the name of an element type such as "Float32Array"`);
  if (!isCount(offset) || offset % type.BYTES_PER_ELEMENT !== 0) {
    throw badToken(`its offset, ${show(offset)}, is not a multiple of ${type.BYTES_PER_ELEMENT} bytes`);
  }
  if (!isText(uuid)) throw badToken(`its uuid is ${show(uuid)}`);
  if (owner !== undefined && ![owner?.process, owner?.path, owner?.name].every(isText)) {
    throw badToken(`its owner is ${show(owner)}`);
  }
  try {
    return { handle: handle.toLowerCase(), offset, dtype, type, shape: checkShape(shape, type), uuid, owner };
  } catch {
    throw badToken(`its shape, ${show(shape)}, is not a list of lengths that memory could hold`);
  }
}

function parse(text: string): unknown {
  if (text.length > MOST_TOKEN_CHARACTERS) throw badToken(`it is over ${MOST_TOKEN_CHARACTERS} characters long`);
  try {
    return JSON.parse(text);
  } catch {
    throw badToken(`${show(text)} is not JSON`);
  }
}
