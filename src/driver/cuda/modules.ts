import { createHash } from "node:crypto";
import { FerryError } from "../../base/errors.js";
import { addressOf } from "../../base/native.js";
import { formatBytes, KiB } from "../../base/text.js";
import type { Gpu, KernelImage } from "../command.js";
import { CU, STATUS } from "./bindings.js";
import { cu, out, textIn, wideArray, wideOut } from "./library.js";
import { widthOf } from "./parameters.js";
import { check, checkRelease, failure } from "./status.js";

const LOG_BYTES = 16 * KiB;

/** Even copies and fills need the driver's compiler, since gpuferry's own kernels are PTX. */
const JIT_REMEDIES: Record<number, string> = {
  [STATUS.JIT_COMPILER_NOT_FOUND]:
    "Install the driver's libnvidia-ptxjitcompiler.so.1; in a container, mount it beside libcuda.so.1.",
  [STATUS.JIT_COMPILATION_DISABLED]: "gpuferry needs the driver to compile PTX: unset CUDA_DISABLE_PTX_JIT.",
};

/** The context that code is loaded in. */
interface Owner {
  readonly gpu: Gpu;
  enter(): void;
}

/** An entry point, loaded in one context. */
export class CudaFunction {
  private sharedMemoryLimit = 0;

  constructor(
    readonly handle: number,
    readonly name: string,
    private readonly owner: Owner,
  ) {}

  /** A launch gets more than 48 KiB of shared memory only if its function has asked beforehand. */
  allowSharedMemory(bytes: number): void {
    if (bytes <= this.sharedMemoryLimit) return;
    this.owner.enter();
    const status = cu().cuFuncSetAttribute(this.handle, CU.FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
    if (status !== 0) {
      const advice = `This GPU cannot give ${this.name} ${formatBytes(bytes)} of shared memory. Ask for less.`;
      throw failure(status, "cuFuncSetAttribute", "INVALID_ARGUMENT", advice);
    }
    this.sharedMemoryLimit = bytes;
  }
}

export class Module {
  private readonly handle: number;
  private readonly functions = new Map<string, CudaFunction>();

  constructor(
    code: string | Uint8Array,
    private readonly owner: Owner,
  ) {
    const log = Buffer.alloc(LOG_BYTES);
    const options = Int32Array.of(CU.JIT_ERROR_LOG_BUFFER, CU.JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    const values = wideArray([addressOf(log), log.length]);
    // PTX must end in a zero byte, and a cubin does not mind one.
    const terminated = Buffer.alloc(Buffer.byteLength(code) + 1);
    terminated.set(typeof code === "string" ? Buffer.from(code) : code);
    const status = cu().cuModuleLoadDataEx(out, terminated, options.length, options, values);
    if (status === STATUS.OUT_OF_MEMORY) throw failure(status, "cuModuleLoadDataEx");
    if (status in JIT_REMEDIES) throw failure(status, "cuModuleLoadDataEx", "DRIVER", JIT_REMEDIES[status]);
    if (status !== 0) {
      const advice = `The code must be PTX that this driver knows, or a cubin for sm_${owner.gpu.architecture}.\n${textIn(log)}`;
      throw failure(status, "cuModuleLoadDataEx", "KERNEL_COMPILE", advice.trim());
    }
    this.handle = wideOut();
  }

  entry(name: string): CudaFunction {
    let found = this.functions.get(name);
    if (found) return found;
    const status = cu().cuModuleGetFunction(out, this.handle, name);
    if (status === STATUS.NOT_FOUND) {
      const advice = `The code has no kernel named ${name}. In C++, declare it extern "C" to keep its name.`;
      throw failure(status, "cuModuleGetFunction", "KERNEL_COMPILE", advice);
    }
    check(status, "cuModuleGetFunction");
    found = new CudaFunction(wideOut(), name, this.owner);
    this.functions.set(name, found);
    return found;
  }

  unload(): void {
    checkRelease(cu().cuModuleUnload(this.handle), "cuModuleUnload");
  }
}

/** The code loaded in one context. Equal code is loaded once, however many images hold it. */
export class Modules {
  private readonly byDigest = new Map<string, Module>();
  private readonly byImage = new WeakMap<KernelImage, CudaFunction>();

  constructor(private readonly owner: Owner) {}

  functionOf(image: KernelImage): CudaFunction {
    return this.byImage.get(image) ?? this.loadImage(image);
  }

  load(code: string | Uint8Array): Module {
    this.owner.enter();
    const digest = createHash("sha256").update(code).digest("base64");
    const module = this.byDigest.get(digest) ?? new Module(code, this.owner);
    this.byDigest.set(digest, module);
    return module;
  }

  unload(): void {
    for (const module of this.byDigest.values()) module.unload();
    this.byDigest.clear();
  }

  private loadImage(image: KernelImage): CudaFunction {
    const loaded = this.load(image.code(this.owner.gpu)).entry(image.entry);
    checkParameters(loaded, image);
    this.byImage.set(image, loaded);
    return loaded;
  }
}

/** Drivers from CUDA 12.4 on can tell the size of each parameter, which is all that a cubin says of its signature. */
function checkParameters(loaded: CudaFunction, image: KernelImage): void {
  const { cuFuncGetParamInfo } = cu();
  if (!cuFuncGetParamInfo) return;
  const offset = new Uint32Array(2);
  const widths: number[] = [];
  for (;;) {
    const status = cuFuncGetParamInfo(loaded.handle, widths.length, offset, out);
    if (status === STATUS.INVALID_VALUE) break;
    check(status, "cuFuncGetParamInfo");
    widths.push(wideOut());
  }
  const [actual, declared] = [widths.join(", "), image.parameters.map(widthOf).join(", ")];
  if (actual === declared) return;
  throw new FerryError(
    "SIGNATURE_MISMATCH",
    `The code of ${loaded.name} takes parameters of [${actual}] bytes, but its signature gives [${declared}].`,
  );
}
