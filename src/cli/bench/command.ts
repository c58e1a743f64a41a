import { accessSync, constants, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { asFerryError } from "../../base/errors.js";
import { MiB } from "../../base/text.js";
import { open } from "../../index.js";
import { type DeviceFlags, openOptions } from "../options.js";
import { printJson } from "../output.js";
import { toPage } from "./page.js";
import { survey } from "./survey.js";
import { formatSurvey } from "./text.js";

interface Flags extends DeviceFlags {
  readonly size?: number;
  readonly html?: string;
  readonly json?: boolean;
}

function writing(path: string, work: () => void): void {
  try {
    work();
  } catch (error) {
    throw asFerryError(error, "FILE", `Cannot write the page to ${path}`);
  }
}

export async function bench({ size, html, json, ...flags }: Flags): Promise<void> {
  // Found out now, and not after a minute of measuring.
  if (html) writing(html, () => accessSync(dirname(html), constants.W_OK));
  const gpu = await open(openOptions(flags));
  const bytes = size ?? (gpu.backend === "cuda" ? 256 * MiB : 16 * MiB);
  const result = await survey(gpu, bytes, Boolean(html));
  await gpu.close();

  if (json) printJson(result);
  else console.log(formatSurvey(result));
  if (!html) return;
  writing(html, () => writeFileSync(html, toPage(result)));
  console.error(`gpuferry: wrote ${html}`);
}
