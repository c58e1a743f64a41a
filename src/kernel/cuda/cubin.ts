import { FerryError } from "../../base/errors.js";

const ELF_MAGIC = [0x7f, 0x45, 0x4c, 0x46];
const EM_CUDA = 190;
const SHT_NOBITS = 8;
const SHT_LOPROC = 0x7000_0000;
const INFO_PREFIX = ".nv.info.";

// A kernel's info section is a list of attributes. These are the ones that `cuobjdump -elf` shows for parameters.
const EIFMT_SVAL = 4;
const EIATTR_KPARAM_INFO = 0x17;
const EIATTR_KPARAM_INFO_V2 = 0x45;

interface Section {
  readonly nameOffset: number;
  readonly type: number;
  readonly offset: number;
  readonly size: number;
}

export function isElf(bytes: Uint8Array): boolean {
  return ELF_MAGIC.every((byte, at) => bytes[at] === byte);
}

/** The size of each parameter of each function. Also proves the file whole, as the driver is not told its length. */
export function cubinKernels(bytes: Uint8Array): Map<string, { bytes: number }[]> {
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  try {
    return readKernels(file);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new FerryError("BAD_FORMAT", `The cubin is cut short or damaged (${file.length} bytes). Build it again.`);
  }
}

function readKernels(file: Buffer): Map<string, { bytes: number }[]> {
  if (file.readUInt16LE(18) !== EM_CUDA) {
    throw new FerryError("BAD_FORMAT", "The binary is an ELF file for a CPU, not a cubin. Build with nvcc -cubin.");
  }
  slice(file, { offset: Number(file.readBigUInt64LE(32)), size: file.readUInt16LE(54) * file.readUInt16LE(56) });
  const sections = Array.from({ length: file.readUInt16LE(60) }, (_, index) => sectionAt(file, index));
  const names = slice(file, sectionAt(file, file.readUInt16LE(62)));
  const kernels = new Map<string, { bytes: number }[]>();
  for (const section of sections) {
    // Zeroed and shared memory have a size but no bytes in the file, and NVIDIA has section types of its own for them.
    if (section.type !== SHT_NOBITS && section.type < SHT_LOPROC) slice(file, section);
    const name = names.toString("latin1", section.nameOffset, names.indexOf(0, section.nameOffset));
    if (name.startsWith(INFO_PREFIX)) kernels.set(name.slice(INFO_PREFIX.length), parameterSizes(slice(file, section)));
  }
  return kernels;
}

function sectionAt(file: Buffer, index: number): Section {
  const header = slice(file, { offset: Number(file.readBigUInt64LE(40)) + index * 64, size: 64 });
  return {
    nameOffset: header.readUInt32LE(0),
    type: header.readUInt32LE(4),
    offset: Number(header.readBigUInt64LE(24)),
    size: Number(header.readBigUInt64LE(32)),
  };
}

function slice(file: Buffer, { offset, size }: { offset: number; size: number }): Buffer {
  if (offset + size > file.length) throw new RangeError("past the end");
  return file.subarray(offset, offset + size);
}

function parameterSizes(info: Buffer): { bytes: number }[] {
  const parameters: { ordinal: number; bytes: number }[] = [];
  for (let at = 0; at < info.length; at += 4 + (info[at] === EIFMT_SVAL ? info.readUInt16LE(at + 2) : 0)) {
    const attribute = info[at + 1];
    if (attribute !== EIATTR_KPARAM_INFO && attribute !== EIATTR_KPARAM_INFO_V2) continue;
    const packed = info.readUInt32LE(at + 12);
    const bytes = attribute === EIATTR_KPARAM_INFO ? packed >>> 18 : packed & 0xffff;
    parameters.push({ ordinal: info.readUInt16LE(at + 8), bytes });
  }
  return parameters.sort((a, b) => a.ordinal - b.ordinal);
}
