import type { OpenOptions, Runtime } from "../src/index.js";

/** What a figure is compared with. Of several figures in one role, the fastest counts. */
export type Role =
  /** The plain PyTorch or CuPy call. */
  | "call"
  /** The same job, tuned by hand. */
  | "tuned"
  /** Tensors that two processes shared beforehand. */
  | "shared"
  /** The same kernel in CUDA C++. */
  | "cuda"
  /** A peer that goes further than the one the target names: a rewritten kernel, or its own threads or signals. */
  | "custom"
  /** The driver alone, with no ordering and no checks. */
  | "bare"
  /** Pinned copies of as many bytes, by the driver alone. */
  | "link"
  /** An easier job for gpuferry, or the same job in plain JavaScript. */
  | "baseline"
  /** Shown only to make the baseline understood. */
  | "aside";

export interface Figure {
  readonly role: Role;
  readonly name: string;
  readonly value: number;
}

export type Target =
  | { readonly against: Role; readonly speedup: number }
  | { readonly against: Role; readonly timeRatio: number }
  | { readonly against: Role; readonly extraSeconds: number }
  | { readonly limit: number };

/** A comparison that this process measures. */
export interface Reference {
  readonly role: Role;
  readonly name: string;
  measure(): number | Promise<number>;
}

/** One line of the report. */
export interface Case {
  readonly title: string;
  /** With this, times are shown as rates. */
  readonly bytes?: number;
  /** Values are seconds unless this says otherwise. Less is always better. */
  readonly unit?: "bytes";
  measure(): Promise<number>;
  /** Measured after `measure`. Those of the bare driver need a GPU. */
  readonly references?: readonly Reference[];
  /** A function of bench/peers/, and its arguments. */
  readonly peer?: { readonly name: string; readonly args: Record<string, unknown> };
  /** A comparison that needs Python and a launcher. */
  readonly launchedPeer?: Reference;
  readonly targets: readonly Target[];
}

export interface Bench {
  readonly backend: Runtime["backend"];
  /** `full`, or `reduced` in a run that only shows that the workloads work. */
  size(full: number, reduced: number): number;
  /** Opened once for each set of options, and closed when the workload ends. */
  open(options?: OpenOptions): Promise<Runtime>;
  /** For temporary files. */
  readonly folder: string;
}

export interface Workload {
  readonly row?: number;
  readonly name: string;
  /** It runs at full size without a GPU. */
  readonly onCpu?: boolean;
  /** Why it cannot run on CPU devices. */
  readonly needsGpu?: string;
  /** Left out unless named, and reported worst first. */
  readonly sweep?: boolean;
  cases(bench: Bench): Case[];
}
