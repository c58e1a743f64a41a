import type { Context, Gpu } from "../command.js";
import { STATUS } from "./bindings.js";
import { Launcher } from "./launcher.js";
import { cu, out, wideOut } from "./library.js";
import { Modules } from "./modules.js";
import { deviceAt } from "./startup.js";
import { check, checkRelease, describeStatus, throwIfFatal } from "./status.js";

/** The context that gpuferry last made current on this thread. Any other library may have changed that since. */
let lastEntered = 0;

export class CudaContext implements Context {
  readonly handle: number;
  readonly launcher: Launcher;
  private readonly modules: Modules;
  private readonly device: number;

  constructor(
    readonly gpu: Gpu,
    private readonly primary: boolean,
    driverVersion: number,
  ) {
    this.device = deviceAt(gpu.ordinal);
    this.modules = new Modules(this);
    if (primary) check(cu().cuDevicePrimaryCtxRetain(out, this.device), "cuDevicePrimaryCtxRetain");
    else check(cu().cuCtxCreate_v2(out, 0, this.device), "cuCtxCreate");
    this.handle = wideOut();
    try {
      // Creating a context also pushes it on the thread's stack, which would only grow.
      if (!primary) check(cu().cuCtxPopCurrent_v2(out), "cuCtxPopCurrent");
      this.launcher = new Launcher(this.modules, gpu, driverVersion);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  enter(): void {
    check(cu().cuCtxSetCurrent(this.handle), "cuCtxSetCurrent");
    lastEntered = this.handle;
  }

  /** Skips a call that is most likely needless. Only for callers that `enter` and try again when they fail. */
  enterUnlessLast(): void {
    if (lastEntered !== this.handle) this.enter();
  }

  /** `enter`, for calls that must return after the device is lost. */
  enterToRelease(): void {
    checkRelease(cu().cuCtxSetCurrent(this.handle), "cuCtxSetCurrent");
    lastEntered = this.handle;
  }

  enablePeer(peer: CudaContext): string | undefined {
    if (peer.handle === this.handle) return undefined;
    this.enter();
    const status = cu().cuCtxEnablePeerAccess(peer.handle, 0);
    if (status === 0 || status === STATUS.PEER_ACCESS_ALREADY_ENABLED) return undefined;
    throwIfFatal(status, "cuCtxEnablePeerAccess");
    return `the driver refused peer access with ${describeStatus(status)}`;
  }

  disablePeer(peer: CudaContext): void {
    this.enter();
    throwIfFatal(cu().cuCtxDisablePeerAccess(peer.handle), "cuCtxDisablePeerAccess");
  }

  close(): void {
    this.enterToRelease();
    this.modules.unload();
    if (this.primary) checkRelease(cu().cuDevicePrimaryCtxRelease_v2(this.device), "cuDevicePrimaryCtxRelease");
    else checkRelease(cu().cuCtxDestroy_v2(this.handle), "cuCtxDestroy");
  }
}
