import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

const FENCED = /^```(.*)\n([\s\S]*?)^```$/gm;

export function readPage(path) {
  const text = readFileSync(join(root, path), "utf8");
  const blocks = [...text.matchAll(FENCED)].map(({ 1: info, 2: code, index }) => {
    const [language, ...flags] = info.split(" ");
    return { language, needsGpu: flags.includes("gpu"), code, line: text.slice(0, index).split("\n").length };
  });
  const prose = text.replace(FENCED, "");
  const links = [...prose.replace(/`[^`\n]*`/g, "").matchAll(/\]\(([^)\s]+)\)/g)].map((match) => match[1]);
  const anchors = [...prose.matchAll(/^#+ (.*)$/gm)].map((match) => anchorOf(match[1]));
  return { path, text, blocks, links, anchors };
}

/** As GitHub makes it. */
function anchorOf(heading) {
  return heading
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");
}

/** Every Markdown file at the top and under docs/. */
export const pages = ["", "docs"]
  .flatMap((folder) => readdirSync(join(root, folder)).map((name) => join(folder, name)))
  .filter((path) => path.endsWith(".md"))
  .map(readPage);
