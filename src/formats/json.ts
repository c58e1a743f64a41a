import { FerryError } from "../base/errors.js";

/** The format's own limit on a header. */
export const MAX_JSON_BYTES = 100_000_000;
const MAX_DEPTH = 32;
/** Three for each of a million tensors. Parsed, an empty object takes twenty times the room of its text. */
const MAX_CONTAINERS = 3_000_002;

const [QUOTE, BACKSLASH, COLON, OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\:{}[]');

export type JsonObject = Record<string, unknown>;

export function badFormat(path: string, problem: string): FerryError {
  return new FerryError("BAD_FORMAT", `Cannot load ${path}: ${problem}.`);
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Parses an object from a file that may be hostile. `part` names the text in errors. */
export function parseObject(bytes: Uint8Array, path: string, part: string): JsonObject {
  const { depth, containers, keys } = measure(bytes);
  if (depth > MAX_DEPTH) throw badFormat(path, `${part} is nested more than ${MAX_DEPTH} deep`);
  if (containers > MAX_CONTAINERS) throw badFormat(path, `${part} has more than a million entries`);
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    throw badFormat(path, `${part} is not JSON in UTF-8 (${(error as Error).message})`);
  }
  if (!isObject(value)) throw badFormat(path, `${part} is not a JSON object`);
  if (Object.keys(value).length !== keys) throw badFormat(path, `${part} uses one name twice`);
  return value;
}

/** `keys` counts those of the outermost object, since JSON.parse hides repeats. Stops at the first limit passed. */
function measure(bytes: Uint8Array): { depth: number; containers: number; keys: number } {
  let [depth, containers, keys] = [0, 0, 0];
  let inString = false;
  for (let at = 0; at < bytes.length && depth <= MAX_DEPTH && containers <= MAX_CONTAINERS; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === COLON && depth === 1) keys++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) depth--;
    else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
      depth++;
      containers++;
    }
  }
  return { depth, containers, keys };
}
