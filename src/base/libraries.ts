import { realpathSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import type { LibraryHandle } from "koffi";
import { FerryError } from "./errors.js";
import { koffi, lazy } from "./native.js";
import { entriesOf, isFile } from "./paths.js";

/** An optional NVIDIA library, which the toolkit, conda and pip each put somewhere else. */
export interface LibrarySearch {
  /** As people call it: "NVRTC". */
  readonly name: string;
  /** The variable that names its file or folder. When that is set, nothing else is tried. */
  readonly setting: string;
  /** Best first. */
  readonly sonames: readonly string[];
  /** Relative to site-packages. */
  readonly pipFolders: readonly string[];
  /** A function that only this library exports. */
  readonly symbol: string;
  /** A sentence on how to install it. */
  readonly remedy: string;
}

export interface FoundLibrary {
  readonly library: LibraryHandle;
  /** The file itself, with links followed. */
  readonly path: string;
}

const dladdr = lazy(() => koffi().load(null).func("int dladdr(void *, void *)"));

/** Loads the first copy that works, or throws "MISSING_LIBRARY". */
export function findLibrary(search: LibrarySearch): FoundLibrary {
  const chosen = process.env[search.setting]?.trim();
  let broken: string | undefined;
  for (const candidate of chosen ? chosenFiles(search, resolve(chosen)) : usualFiles(search)) {
    try {
      const library = koffi().load(candidate);
      return { library, path: fileHolding(library.symbol(search.symbol)) };
    } catch (error) {
      if (isAbsolute(candidate)) broken ??= `${candidate} cannot be used (${(error as Error).message})`;
    }
  }
  const sonames = search.sonames.join(" or ");
  const message = chosen
    ? `${search.setting} is "${chosen}", but ${broken ?? `there is no ${sonames} there`}. ` +
      `Set it to ${search.name}'s file or folder, or unset it.`
    : `${search.name} was not found: ${broken ?? `there is no ${sonames} in the usual places`}. ` +
      `If you have it, set ${search.setting} to its file or folder.`;
  throw new FerryError("MISSING_LIBRARY", `${message} ${search.remedy}`);
}

/** Folders where a CUDA toolkit may be, best first. */
export function toolkitRoots(): string[] {
  const { CUDA_HOME, CUDA_PATH, CONDA_PREFIX } = process.env;
  const versioned = entriesOf("/usr/local", /^cuda-\d/);
  return distinctPaths([CUDA_HOME, CUDA_PATH, CONDA_PREFIX, "/usr/local/cuda", "/opt/cuda", ...versioned]);
}

function chosenFiles(search: LibrarySearch, path: string): string[] {
  if (isFile(path)) return [path];
  const folders = [path, ...libraryFolders(path)];
  return search.sonames.flatMap((soname) => filesNamed(soname, folders));
}

function* usualFiles(search: LibrarySearch): Iterable<string> {
  const prefixes = installPrefixes();
  const folders = [
    ...[...toolkitRoots(), ...prefixes].flatMap(libraryFolders),
    ...sitePackages(prefixes).flatMap((site) => search.pipFolders.map((folder) => join(site, folder))),
  ];
  for (const soname of search.sonames) {
    yield soname; // The dynamic loader's own search.
    yield* filesNamed(soname, folders);
  }
}

function filesNamed(name: string, folders: readonly string[]): string[] {
  return folders.map((folder) => join(folder, name)).filter(isFile);
}

function libraryFolders(prefix: string): string[] {
  return [join(prefix, "lib64"), join(prefix, "lib")];
}

/** Active environments, then whatever has its bin folder on the PATH, then where pip installs without one. */
function installPrefixes(): string[] {
  const { VIRTUAL_ENV, CONDA_PREFIX, HOME, PATH = "" } = process.env;
  const onPath = PATH.split(delimiter).map((folder) => dirname(folder));
  return distinctPaths([VIRTUAL_ENV, CONDA_PREFIX, ...onPath, HOME && join(HOME, ".local"), "/usr/local", "/usr"]);
}

function sitePackages(prefixes: readonly string[]): string[] {
  const pythons = prefixes.flatMap(libraryFolders).flatMap((folder) => entriesOf(folder, /^python3/));
  const sites = pythons.flatMap((python) => entriesOf(python, /^(site|dist)-packages$/));
  return distinctPaths([...(process.env.PYTHONPATH?.split(delimiter) ?? []), ...sites]);
}

/** Relative paths are dropped, so that native code is never picked up from the working directory. */
function distinctPaths(paths: readonly (string | undefined)[]): string[] {
  return [...new Set(paths.filter((path): path is string => path !== undefined && isAbsolute(path)))];
}

function fileHolding(address: unknown): string {
  const info = new BigUint64Array(4); // Dl_info, which starts with the file's name.
  dladdr()(address, info);
  return realpathSync(koffi().decode(info, "const char *"));
}
