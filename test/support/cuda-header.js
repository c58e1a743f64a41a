// Turns the tables of CUDA bindings into C++ assertions, and compiles them against the toolkit's headers.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { koffi } from "../../dist/src/base/native.js";
import { nativeType } from "../../dist/src/driver/cuda/library.js";

const OLDEST_DRIVER = 12000;
/** Older headers lack some of the error codes. */
const OLDEST_HEADER = 13000;

export function findProgram(name) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

function findHeaders() {
  const programs = ["nvcc", "ptxas"].map(findProgram).filter(Boolean);
  const besidePrograms = programs.map((program) => dirname(dirname(realpathSync(program))));
  const roots = [process.env.CUDA_HOME, process.env.CONDA_PREFIX, "/usr/local/cuda", ...besidePrograms].filter(Boolean);
  const candidates = roots.flatMap((root) =>
    ["", "targets/x86_64-linux", "targets/sbsa-linux"].map((target) => join(root, target, "include", "cuda.h")),
  );
  const versionOf = (header) => Number(/#define CUDA_VERSION (\d+)/.exec(readFileSync(header, "utf8"))?.[1]);
  const header = candidates.find((path) => existsSync(path) && versionOf(path) >= OLDEST_HEADER);
  return header && dirname(header);
}

const headers = findHeaders();

/** A reason to skip, or false. */
export const noHeader =
  (!headers && "no cuda.h of CUDA 13.0 or later: set CUDA_HOME") || (!findProgram("c++") && "no C++ compiler");

// The internal mode declares each versioned symbol under its exact name.
const PRELUDE = `
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <cudaTypedefs.h>
#include <cstddef>
#include <tuple>
#include <type_traits>
using namespace std;
template <class... P> tuple<P...> parametersOf(CUresult (*)(P...));
template <class T> using target = remove_cv_t<remove_pointer_t<T>>;
`;

/** A C++ condition that holds when the C type `type` is what a binding means by `bound`. */
function agrees(type, bound) {
  const sized = () => `sizeof(${type}) == ${koffi().sizeof(nativeType(bound))}`;
  if (typeof bound === "number") return `is_array_v<${type}> && ${sized()}`;
  if (bound.endsWith(" *")) return `is_pointer_v<${type}> && ${agrees(`target<${type}>`, bound.slice(0, -2))}`;
  switch (bound) {
    case "void":
      return "true";
    case "string":
      return `is_same_v<${type}, const char *>`;
    case "pointer":
      return `is_pointer_v<${type}> && ${sized()}`;
    case "int":
      return `(is_same_v<${type}, int> || is_enum_v<${type}>) && ${sized()}`;
    case "uint":
    case "size_t":
    case "address":
      return `is_unsigned_v<${type}> && ${sized()}`;
    default:
      return `is_same_v<${type}, ${bound}>`;
  }
}

const claim = (condition, subject) => `static_assert(${condition}, "wrong binding: ${subject}");`;

function functionClaims([name, parameters]) {
  const list = `decltype(parametersOf(&${name}))`;
  return [
    `#ifdef ${name}\n${claim(false, `${name} is a macro for another symbol`)}\n#endif`,
    claim(`tuple_size_v<${list}> == ${parameters.length}`, `${name} parameter count`),
    ...parameters.map((bound, index) =>
      claim(agrees(`tuple_element_t<${index}, ${list}>`, bound), `${name} parameter ${index}`),
    ),
  ];
}

/** cudaTypedefs.h names each function's type after the release that introduced it. */
function ageClaim(name, typedefs) {
  const types = typedefs.matchAll(new RegExp(`\\*(PFN_${name.replace(/_v\d$/, "")}_v(\\d+))\\)`, "g"));
  const oldEnough = [...types].filter(([, , version]) => Number(version) <= OLDEST_DRIVER);
  const matches = oldEnough.map(([, type]) => `is_same_v<decltype(&${name}), ${type}>`);
  return claim(matches.join(" || ") || false, `${name} is not in CUDA 12.0`);
}

function structClaims([name, members]) {
  const type = nativeType(name);
  return [
    claim(`sizeof(${name}) == ${koffi().sizeof(type)}`, `size of ${name}`),
    ...Object.entries(members).map(([member, bound]) => {
      const placed = `offsetof(${name}, ${member}) == ${koffi().offsetof(type, member)}`;
      return claim(`${placed} && ${agrees(`decltype(${name}::${member})`, bound)}`, `${name}.${member}`);
    }),
  ];
}

function constantClaims(prefix, table) {
  return Object.entries(table).map(([name, value]) => claim(`${prefix}${name} == ${value}`, prefix + name));
}

/** What the compiler finds wrong with tables shaped like those of bindings.ts. */
export function disagreements({ FUNCTIONS = {}, OPTIONAL_FUNCTIONS, STRUCTS = {}, STATUS, FATAL_STATUS, CU = {} }) {
  const typedefs = readFileSync(join(headers, "cudaTypedefs.h"), "utf8");
  const source = [
    PRELUDE,
    ...Object.entries({ ...FUNCTIONS, ...OPTIONAL_FUNCTIONS }).flatMap(functionClaims),
    ...Object.keys(FUNCTIONS).map((name) => ageClaim(name, typedefs)),
    ...Object.entries(STRUCTS).flatMap(structClaims),
    ...constantClaims("CUDA_ERROR_", { ...STATUS, ...FATAL_STATUS }),
    ...constantClaims("CU_", CU),
  ].join("\n");
  const flags = ["-std=c++17", "-fsyntax-only", "-w", `-I${headers}`, "-xc++", "-"];
  const { status, stderr } = spawnSync("c++", flags, { input: source, encoding: "utf8" });
  if (status === 0) return [];
  const errors = stderr.split("\n").filter((line) => line.includes("error"));
  return errors.length > 0 ? errors.map((line) => line.replace(/.*wrong binding: /, "")) : [stderr];
}

/** The error codes of which cuda.h says that the process must be relaunched. */
export function documentedFatalErrors() {
  const header = readFileSync(join(headers, "cuda.h"), "utf8").replace(/\s*\n\s*\*? /g, " ");
  return [...header.matchAll(/terminated and relaunched\.\s*\*?\/\s*CUDA_ERROR_(\w+)/g)].map((match) => match[1]);
}
