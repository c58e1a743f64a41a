// Fails when an import under src/ points up the list of layers, or closes a cycle. Type imports count too.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

const layers = [
  ["cli"],
  ["index.ts"],
  ["formats", "testing"],
  ["ranks"],
  ["runtime"],
  ["transfer"],
  ["schedule"],
  ["memory"],
  ["kernel"],
  ["inspect"],
  ["driver"],
  ["base"],
];

const root = process.argv[2] ?? "src";
const files = readdirSync(root, { recursive: true }).filter((file) => file.endsWith(".ts"));
const folderOf = (file) => file.split(sep)[0];
const depthOf = (file) => layers.findIndex((layer) => layer.includes(folderOf(file)));

function importsOf(file) {
  const matches = readFileSync(join(root, file), "utf8").matchAll(/(?:from |import\(?\s*)"(\.[^"]+)\.js"/g);
  return [...matches].map((match) => join(dirname(file), `${match[1]}.ts`));
}

const graph = new Map(files.map((file) => [file, importsOf(file)]));
const problems = [];

for (const [file, targets] of graph) {
  if (depthOf(file) < 0) problems.push(`${file} is in no layer`);
  for (const target of targets) {
    if (folderOf(target) !== folderOf(file) && depthOf(target) <= depthOf(file)) {
      problems.push(`${file} imports ${target}, which is not below it`);
    }
  }
}

const visited = new Set();
function findCycles(file, path) {
  if (path.includes(file)) problems.push(`cycle: ${[...path.slice(path.indexOf(file)), file].join(" -> ")}`);
  if (visited.has(file)) return;
  visited.add(file);
  for (const target of graph.get(file) ?? []) findCycles(target, [...path, file]);
}
for (const file of files) findCycles(file, []);

console.log(problems.join("\n") || `Imports of ${files.length} files point down, with no cycle.`);
process.exitCode = problems.length > 0 ? 1 : 0;
