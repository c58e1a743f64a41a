import { FerryError } from "../../base/errors.js";
import { findLibrary } from "../../base/libraries.js";
import { koffi } from "../../base/native.js";

export type Family = "Open MPI" | "MPICH";

/** What the two families' headers define differently. A handle given as a string is the address of that symbol. */
export const ABI = {
  "Open MPI": {
    sonames: ["libmpi.so.40"],
    symbol: "ompi_mpi_comm_world",
    handleType: "uintptr_t",
    MPI_COMM_WORLD: "ompi_mpi_comm_world",
    MPI_BYTE: "ompi_mpi_byte",
    MPI_ERRORS_RETURN: "ompi_mpi_errors_return",
    MPI_ANY_SOURCE: -1,
    /** Which int of an `MPI_Status` is `MPI_SOURCE`. */
    sourceIndex: 0,
  },
  MPICH: {
    sonames: ["libmpich.so.12", "libmpi.so.12"],
    symbol: "MPIR_Dup_fn",
    handleType: "int",
    MPI_COMM_WORLD: 0x44000000,
    MPI_BYTE: 0x4c00010d,
    MPI_ERRORS_RETURN: 0x54000001,
    MPI_ANY_SOURCE: -2,
    sourceIndex: 2,
  },
} as const;

export const MPI_THREAD_FUNNELED = 1;
/** Room for either family's `MPI_Status`, and for its longest error string. */
export const STATUS_INTS = 8;
export const ERROR_STRING_BYTES = 512;

/** The parameters of each function. Buffers that MPI keeps after a call are given by their address. */
export const PARAMETERS = {
  MPI_Initialized: ["void *"],
  MPI_Init_thread: ["void *", "void *", "int", "void *"],
  MPI_Finalize: [],
  MPI_Comm_dup: ["handle", "void *"],
  MPI_Comm_rank: ["handle", "void *"],
  MPI_Comm_size: ["handle", "void *"],
  MPI_Comm_set_errhandler: ["handle", "handle"],
  MPI_Error_string: ["int", "void *", "void *"],
  MPI_Iallgather: ["uintptr_t", "int", "handle", "uintptr_t", "int", "handle", "handle", "void *"],
  MPI_Isend: ["uintptr_t", "int", "handle", "int", "int", "handle", "void *"],
  MPI_Irecv: ["uintptr_t", "int", "handle", "int", "int", "handle", "void *"],
  MPI_Recv: ["void *", "int", "handle", "int", "int", "handle", "void *"],
  MPI_Iprobe: ["int", "int", "handle", "void *", "void *"],
  MPI_Get_count: ["void *", "handle", "void *"],
  MPI_Test: ["void *", "void *", "void *"],
} as const;

export type MpiCall = keyof typeof PARAMETERS;

export interface MpiLibrary {
  readonly family: Family;
  readonly path: string;
  /** Throws "TRANSPORT" if the call fails. */
  call(name: MpiCall, ...args: unknown[]): void;
  handle(name: "MPI_COMM_WORLD" | "MPI_BYTE" | "MPI_ERRORS_RETURN"): number;
  /** The handle that a call has left in `out`. */
  handleIn(out: BigUint64Array): number;
}

function locate(family: Family): string {
  // UCX reads these as it loads, and finding a library loads it. It must leave alone the signals that V8 relies on,
  // and the memory calls too: with its hooks on those, about one process in a hundred crashes in Node's heap.
  process.env.UCX_ERROR_SIGNALS ??= "";
  process.env.UCX_MEM_EVENTS ??= "no";
  const { sonames, symbol } = ABI[family];
  const remedy = `Install ${family}, or load its module, on every machine.`;
  return findLibrary({ name: family, setting: "GPUFERRY_MPI", sonames, pipFolders: [], symbol, remedy }).path;
}

/** The MPI libraries that this machine has. */
export function findMpi(): { family: Family; path: string }[] {
  return (Object.keys(ABI) as Family[]).flatMap((family) => {
    try {
      return { family, path: locate(family) };
    } catch {
      return [];
    }
  });
}

/** Throws "MISSING_LIBRARY". */
export function loadMpi(family: Family): MpiLibrary {
  const abi = ABI[family];
  const path = locate(family);
  // Open MPI's plug-ins look for its symbols in the global scope.
  const library = koffi().load(path, { global: true });
  const functions = new Map(
    Object.entries(PARAMETERS).map(([name, types]) => {
      const parameters = types.map((type) => (type === "handle" ? abi.handleType : type));
      return [name, library.func(name, "int", parameters)];
    }),
  );
  const describe = (status: number): string => {
    const [text, length] = [Buffer.alloc(ERROR_STRING_BYTES), new Int32Array(1)];
    functions.get("MPI_Error_string")?.(status, text, length);
    return text.toString("utf8", 0, length[0]);
  };
  return {
    family,
    path,
    call(name, ...args) {
      const status = functions.get(name)?.(...args);
      if (status !== 0)
        throw new FerryError("TRANSPORT", `${name} failed: ${describe(status)}. Is every rank running?`);
    },
    handle(name) {
      const value = abi[name];
      return typeof value === "string" ? Number(koffi().address(library.symbol(value))) : value;
    },
    handleIn: (out) => (abi.handleType === "int" ? new Int32Array(out.buffer)[0] : Number(out[0])),
  };
}
