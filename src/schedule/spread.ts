import type { FerryError } from "../base/errors.js";
import type { Span } from "../memory/block.js";
import { Damage, type Scar } from "../memory/damage.js";
import type { Flow } from "./operation.js";

/**
 * Carries failures from the bytes that work reads to the bytes that it writes. Operations retire in dependency order,
 * so as one retires, the damage on its spans is just what it would be had every call run to its end in turn.
 */
export class Spread {
  /** Until something fails, there is nothing to look up. */
  active = false;

  causeIn(spans: readonly Span[], serial: number): FerryError | undefined {
    if (!this.active) return undefined;
    for (const span of spans) {
      const [scar] = scarsOn(span, serial);
      if (scar) return scar.cause;
    }
    return undefined;
  }

  /** Returns the first cause: that of a damaged input, else the work's own failure. */
  apply(flow: Flow, serial: number, own: FerryError | undefined): FerryError | undefined {
    const { reads, writes, effect } = flow;
    if (effect === "none") return own;
    if (own) this.active = true;
    if (typeof effect === "object") return this.applyParts(effect.parts, effect.times, serial, own);
    const cause = this.causeIn(reads, serial) ?? own;
    writes.forEach((target, index) => {
      if (effect !== "changes") target.history.damage?.clear(target.offset, target.end);
      if (effect === "copies" && !own) this.copyScars(target, reads[index], serial);
      else if (cause) this.mark(target, cause);
    });
    return cause;
  }

  private applyParts(parts: readonly Flow[], times: number, serial: number, own?: FerryError): FerryError | undefined {
    let cause: FerryError | undefined;
    // Each round carries damage at least one part further, so more rounds than parts reach nothing new.
    for (let round = 0; round < Math.min(times, parts.length + 1); round++) {
      let harmed = false;
      for (const part of parts) {
        // Only one miss is reported, so any kernel may have missed, but no copy or fill.
        const isBlameless = own?.code === "OUT_OF_BOUNDS" && part.effect !== "changes";
        const found = this.apply(part, serial, isBlameless ? undefined : own);
        cause ??= found;
        harmed ||= found !== undefined;
      }
      if (!harmed) break;
    }
    return cause;
  }

  private copyScars(target: Span, source: Span, serial: number): void {
    for (const { begin, end, cause } of [...scarsOn(source, serial)]) {
      this.mark(target.slice(begin - source.offset, end - begin), cause);
    }
  }

  private mark({ block, history, offset, end }: Span, cause: FerryError): void {
    history.damage ??= new Damage();
    history.damage.mark({ begin: offset, end, cause, life: block.life });
  }
}

export function scarsOn(span: Span, serial: number): Iterable<Scar> {
  return span.history.damage?.within(span.offset, span.end, serial) ?? [];
}
