export { type DTypeName, dtypes } from "./dtypes.js";
export type { Header, Metadata, TensorHeader } from "./header.js";
export { type Destination, load, type Placement, readHeader, type Tensors } from "./load.js";
export { type SaveOptions, save } from "./save.js";
