import { appendFileSync, writeFileSync } from "node:fs";
import { extname, resolve } from "node:path";
import { isMainThread, threadId } from "node:worker_threads";
import { asFerryError } from "../base/errors.js";
import { toChromeTrace } from "./chrome-trace.js";
import { toPage } from "./timeline/page.js";
import type { Trace } from "./trace.js";

/** The files that a trace at `path` consists of, each with its format. */
export function traceFilesFor(path: string): Map<string, (trace: Trace) => string> {
  const extension = extname(path);
  if (extension.toLowerCase() === ".html") return new Map([[path, toPage]]);
  return new Map([
    [path, toChromeTrace],
    [`${path.slice(0, path.length - extension.length)}.html`, toPage],
  ]);
}

/** Makes sure that the files can be written, leaving what they hold, and returns the function that writes them. */
export function prepareTraceFiles(pattern: string): (trace: Trace) => void {
  const path = resolve(pattern.replaceAll("%p", isMainThread ? `${process.pid}` : `${process.pid}-${threadId}`));
  const formats = traceFilesFor(path);

  const forEachFile = (write: (file: string, format: (trace: Trace) => string) => void) => {
    for (const [file, format] of formats) {
      try {
        write(file, format);
      } catch (error) {
        throw asFerryError(error, "FILE", `Cannot write the trace to ${file}`);
      }
    }
  };
  forEachFile((file) => appendFileSync(file, ""));
  return (trace) => forEachFile((file, format) => writeFileSync(file, format(trace)));
}
