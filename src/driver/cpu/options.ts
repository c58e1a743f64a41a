/** Bytes that travel directly from device `from` to device `to` arrive wrong, though peer access is granted. */
export interface BrokenPeer {
  readonly from: number;
  readonly to: number;
  /** Default "zeros". */
  readonly delivers?: "zeros" | "garbage";
  /** What is affected: the copy engine, kernels, or both, which is the default. */
  readonly by?: "copy" | "kernel" | "both";
}

/** What real machines do wrong. */
export interface Faults {
  readonly brokenPeers?: readonly BrokenPeer[];
  /** How many peers one device can have before the next is refused. */
  readonly maxPeers?: number;
  /** The most pinned memory at one time, in bytes. */
  readonly pinnedMemory?: number;
  /** The memory of each device, in bytes. */
  readonly deviceMemory?: number;
  /** The command or kernel launch, counted from 1 as they start to run, that hits an illegal address. */
  readonly illegalAddress?: { readonly command: number } | { readonly launch: number };
  /** No memory of another process can be opened. */
  readonly refuseIpc?: boolean;
}

export interface CpuOptions {
  readonly devices: number;
  /** Makes the schedule hostile, and the same for the same calls. New memory then holds garbage. */
  readonly seed?: number;
  /** `peerAccess[a][b]` says whether device `a` can reach the memory of device `b`. By default all can. */
  readonly peerAccess?: boolean | readonly (readonly boolean[])[];
  readonly faults?: Faults;
}
