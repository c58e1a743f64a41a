export type { DType, DTypeOf, HostArray, RawType, TypedArray } from "./base/dtype.js";
export { bf16, f16 } from "./base/dtype.js";
export { type ErrorCode, FerryError } from "./base/errors.js";
export { type CudaBinary, type CudaSource, cudaKernel } from "./kernel/cuda/cuda-kernel.js";
export { f32, f64, i32, type Kernel, reads, type Signature, u32, updates, writes } from "./kernel/signature.js";
export { open } from "./runtime/open.js";
export type { OpenOptions } from "./runtime/settings.js";
export type * from "./runtime/types.js";
export type { Link } from "./transfer/links.js";
