const INSIDE = 0;
const CLOSED = 1;
/** A thread that something else ended never comes out. */
const PATIENCE_MS = 30_000;

const open = new Set<Shield>();

function closeAll(): void {
  for (const shield of open) shield.close();
}

/**
 * koffi aborts the process when a worker thread is ended while it loads koffi or a library, binds a function or throws.
 * Calls that take and return only numbers are safe. Workers do all else behind a shield, which whoever started them
 * closes before ending them, and which closes by itself at exit.
 */
export class Shield {
  /** To be passed to the workers. */
  readonly state = new Int32Array(new SharedArrayBuffer(8));

  constructor() {
    if (open.size === 0) process.on("exit", closeAll);
    open.add(this);
  }

  /** Blocks until no worker is behind the shield. None gets behind it afterwards. */
  close(): void {
    const { state } = this;
    Atomics.store(state, CLOSED, 1);
    for (let inside = Atomics.load(state, INSIDE); inside > 0; inside = Atomics.load(state, INSIDE)) {
      if (Atomics.wait(state, INSIDE, inside, PATIENCE_MS) === "timed-out") break;
    }
    this.forget();
  }

  /** For when the workers are gone already. */
  forget(): void {
    if (open.delete(this) && open.size === 0) process.off("exit", closeAll);
  }
}

/** For a worker. Once the shield is closed it does not run `work`, and waits to be ended. */
export function behindShield(state: Int32Array, work: () => void): void {
  Atomics.add(state, INSIDE, 1);
  const isClosed = Atomics.load(state, CLOSED) === 1;
  try {
    if (!isClosed) work();
  } finally {
    Atomics.sub(state, INSIDE, 1);
    Atomics.notify(state, INSIDE);
  }
  if (isClosed) Atomics.wait(state, CLOSED, 1);
}
