const LIBRARY = new URL("..", import.meta.url).href;
const FRAMES = 16;

/** The innermost line of the stack that is neither gpuferry's nor Node's, as "file:line:column". */
export function callSite(): string {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = FRAMES;
  const { stack = "" } = new Error();
  Error.stackTraceLimit = stackTraceLimit;
  for (const [, site] of stack.matchAll(/^ +at (?:async )?(?:.*? \()?(.+:\d+:\d+)\)?$/gm)) {
    if (!site.startsWith(LIBRARY) && !site.startsWith("node:")) return site.replace(/^file:\/\//, "");
  }
  return "an unknown line";
}
