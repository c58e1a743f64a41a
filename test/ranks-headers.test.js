// The MPI and NCCL bindings, checked by a C++ compiler against each library's own header.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import * as mpi from "../dist/src/ranks/mpi/library.js";
import * as nccl from "../dist/src/ranks/nccl/library.js";

const compiler = ["c++", "g++"].find((name) => spawnSync(name, ["--version"]).status === 0);

/** A parameter fits its binding if both are as wide, and either both or neither is a structure. */
const PRELUDE = `
#include <cstddef>
#include <cstdint>
#include <type_traits>
#define QUOTED(...) #__VA_ARGS__
#define EXPANDED(macro) QUOTED(macro)
struct UniqueId { char bytes[${nccl.UNIQUE_ID_BYTES}]; };
template <class A, class B> constexpr bool fits = sizeof(A) == sizeof(B) && std::is_class_v<A> == std::is_class_v<B>;
template <class... Bound, class Result, class... Real>
constexpr bool takes(Result (*)(Real...)) { return sizeof(Result) == sizeof(int) && (fits<Bound, Real> && ...); }
`;

function compile(includes, header, claims) {
  const source = [PRELUDE, `#include <${header}>`, ...claims.map((claim) => `static_assert(${claim});`)].join("\n");
  const flags = ["-std=c++17", "-fsyntax-only", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"];
  return spawnSync(compiler, [...flags, ...includes.map((folder) => `-I${folder}`), "-xc++", "-"], { input: source });
}

function assertAgrees(includes, header, claims, falseClaim) {
  const { status, stderr } = compile(includes, header, claims);
  assert.equal(status, 0, `${stderr}`);
  assert.notEqual(compile(includes, header, [falseClaim]).status, 0);
}

const signatures = (parameters, names) =>
  Object.entries(parameters).map(([name, types]) => `takes<${types.map((type) => names[type] ?? type)}>(${name})`);

const holding = (header, folders) => folders.find((folder) => folder && existsSync(join(folder, header)));
const whyNot = (folder, header) =>
  (!compiler && "there is no C++ compiler") || (!folder && `${header} is not installed`);

for (const [family, name] of [
  ["Open MPI", "openmpi"],
  ["MPICH", "mpich"],
]) {
  const folder = holding(
    "mpi.h",
    ["x86_64", "aarch64"].map((machine) => `/usr/include/${machine}-linux-gnu/${name}`),
  );
  test(`the bindings agree with the mpi.h of ${family}`, { skip: whyNot(folder, `lib${name}-dev`) }, () => {
    const abi = mpi.ABI[family];
    const handles = ["MPI_COMM_WORLD", "MPI_BYTE", "MPI_ERRORS_RETURN"].map((handle) =>
      typeof abi[handle] === "string"
        ? `__builtin_strstr(EXPANDED(${handle}), "&(${abi[handle]})")`
        : `${handle} == ${abi[handle]}`,
    );
    const claims = [
      ...signatures(mpi.PARAMETERS, { handle: abi.handleType }),
      ...handles,
      `MPI_ANY_SOURCE == ${abi.MPI_ANY_SOURCE} && MPI_SUCCESS == 0`,
      `MPI_THREAD_FUNNELED == ${mpi.MPI_THREAD_FUNNELED}`,
      `offsetof(MPI_Status, MPI_SOURCE) == ${4 * abi.sourceIndex} && sizeof(MPI_Status) <= ${4 * mpi.STATUS_INTS}`,
      `MPI_MAX_ERROR_STRING <= ${mpi.ERROR_STRING_BYTES} && sizeof(MPI_Request) <= 8`,
    ];
    assertAgrees([folder], "mpi.h", claims, "takes<int, int>(MPI_Comm_rank)");
  });
}

function besideNccl() {
  try {
    return join(dirname(nccl.findNccl().path), "../include");
  } catch {
    return undefined;
  }
}

const ncclFolder = holding("nccl.h", [process.env.NCCL_INCLUDE_DIR, besideNccl(), "/usr/include"]);
const cudaFolder = holding("cuda_runtime.h", [`${process.env.CUDA_HOME}/include`, "/usr/local/cuda/include"]);

test("the bindings agree with nccl.h", {
  skip: whyNot(ncclFolder, "nccl.h") || whyNot(cudaFolder, "cuda_runtime.h"),
}, () => {
  const ncclName = (type) => ({ f16: "Float16", bf16: "Bfloat16" })[type] ?? type.replace(/^Big|Array$/g, "");
  const claims = [
    ...signatures(nccl.PARAMETERS, { ncclUniqueId: "UniqueId" }),
    ...Object.entries(nccl.DATA_TYPES).map(([type, code]) => `nccl${ncclName(type)} == ${code}`),
    ...Object.entries(nccl.OPERATIONS).map(([op, code]) => `nccl${op[0].toUpperCase()}${op.slice(1)} == ${code}`),
    `ncclSuccess == 0 && ncclInProgress == ${nccl.IN_PROGRESS}`,
    "std::is_same_v<decltype(ncclGetLastError), const char *(ncclComm_t)>",
  ];
  assertAgrees([ncclFolder, cudaFolder], "nccl.h", claims, "takes<int>(ncclCommDestroy)");
});
