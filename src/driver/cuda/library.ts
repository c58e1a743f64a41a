import type { TypeObject } from "koffi";
import { FerryError } from "../../base/errors.js";
import { koffi, lazy } from "../../base/native.js";
import { type CType, FUNCTIONS, OPTIONAL_FUNCTIONS, type Scalar, STRUCTS, type StructName } from "./bindings.js";

const LIBRARY = "libcuda.so.1";

/** Members that are left out are zero. */
type Struct<Name extends StructName> = { [Member in keyof (typeof STRUCTS)[Name]]?: number | Uint8Array };

type Argument<Type> = Type extends Scalar
  ? number
  : Type extends "string"
    ? string
    : Type extends "string *"
      ? [string | null]
      : Type extends `${infer Name extends StructName}${"" | " *"}`
        ? Struct<Name>
        : ArrayBufferView | null;

type Arguments<Types extends readonly CType[]> = { -readonly [Index in keyof Types]: Argument<Types[Index]> };

interface Bound<Types extends readonly CType[]> {
  (...args: Arguments<Types>): number;
  async(...args: [...Arguments<Types>, done: (error: unknown, status: number) => void]): void;
}

type Bindings<Table extends Record<string, readonly CType[]>> = { readonly [Name in keyof Table]: Bound<Table[Name]> };

export type Cuda = Bindings<typeof FUNCTIONS> & Partial<Bindings<typeof OPTIONAL_FUNCTIONS>>;

const SCALARS: Record<Scalar, string> = {
  int: "int",
  uint: "unsigned int",
  size_t: "size_t",
  address: "uint64_t",
  pointer: "uintptr_t",
};

/** The koffi type of a parameter or a struct member. */
export function nativeType(type: CType | number): TypeObject {
  const ffi = koffi();
  if (typeof type === "number") return ffi.array("uint8_t", type);
  if (type === "string") return ffi.type("const char *");
  if (type === "string *") return ffi.pointer("const char *");
  if (type in SCALARS) return ffi.type(SCALARS[type as Scalar]);
  const name = type.replace(" *", "");
  if (!(name in STRUCTS)) return ffi.type("void *");
  const members = Object.entries(STRUCTS[name as StructName]).map(([member, held]) => [member, nativeType(held)]);
  const struct = ffi.struct(Object.fromEntries(members));
  return name === type ? struct : ffi.pointer(struct);
}

/**
 * By the loader's words: glibc's, from which koffi takes the name of the library asked for, or musl's, as on Alpine.
 * Any other name is that of a library which a broken driver needs.
 */
export function meansNoDriver(reason: string): boolean {
  return /shared library(: cannot open shared object file| libcuda\.so\.1): No such file/.test(reason);
}

const library = lazy(() => {
  try {
    return koffi().load(LIBRARY);
  } catch (cause) {
    const reason = (cause as Error).message;
    if (meansNoDriver(reason)) {
      throw new FerryError("NO_GPU", `No NVIDIA driver is installed: ${LIBRARY} was not found.`, { cause });
    }
    throw new FerryError("DRIVER", `${LIBRARY} cannot be loaded (${reason}). Reinstall the NVIDIA driver.`, { cause });
  }
});

function lookUp(name: string, parameters: readonly CType[]): unknown {
  const loaded = library();
  const types = parameters.map((type) => (type === "string *" ? koffi().out(nativeType(type)) : nativeType(type)));
  try {
    return loaded.func(name, "int", types);
  } catch {
    return undefined;
  }
}

/** One function by itself, for the calls that decide whether the driver is new enough to have all the others. */
export function bind<Name extends keyof typeof FUNCTIONS>(name: Name): Cuda[Name] {
  const bound = lookUp(name, FUNCTIONS[name]);
  if (bound) return bound as Cuda[Name];
  throw new FerryError("DRIVER", `${LIBRARY} has no ${name}. Install NVIDIA driver 525 or later.`);
}

/** The driver API, unchecked: each function returns its status. */
export const cu: () => Cuda = lazy(() =>
  Object.fromEntries([
    ...Object.keys(FUNCTIONS).map((name) => [name, bind(name as keyof typeof FUNCTIONS)]),
    ...Object.entries(OPTIONAL_FUNCTIONS).map(([name, parameters]) => [name, lookUp(name, parameters)]),
  ]),
);

const WORD = 2 ** 32;

/** Receives the out-parameter of any call. Read it before the next call. */
export const out = new Uint32Array(2);

/** The handle, address or size in `out`. */
export function wideOut(): number {
  return out[0] + out[1] * WORD;
}

/** Stores a safe integer of either sign as 64 bits, without BigInt. */
export function storeWide(words: Uint32Array, index: number, value: number): void {
  words[index] = value;
  words[index + 1] = Math.floor(value / WORD);
}

/** A C array of pointers or sizes. */
export function wideArray(values: readonly number[]): Uint32Array {
  const words = new Uint32Array(2 * values.length);
  for (let index = 0; index < values.length; index++) storeWide(words, 2 * index, values[index]);
  return words;
}

/** The text that C left in `bytes`. */
export function textIn(bytes: Buffer): string {
  return bytes.toString().split("\0", 1)[0];
}
