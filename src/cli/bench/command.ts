import { writeFileSync } from "node:fs";
import { asFerryError } from "../../base/errors.js";
import { MiB } from "../../base/text.js";
import { open } from "../../index.js";
import { type DeviceFlags, openOptions } from "../options.js";
import { checkWritable, printJson } from "../output.js";
import { toPage } from "./page.js";
import { survey } from "./survey.js";
import { formatSurvey } from "./text.js";

interface Flags extends DeviceFlags {
  readonly size?: number;
  readonly html?: string;
  readonly json?: boolean;
}

export async function bench({ size, html, json, ...flags }: Flags): Promise<void> {
  if (html) checkWritable(html, "page");
  const gpu = await open(openOptions(flags));
  const bytes = size ?? (gpu.backend === "cuda" ? 256 * MiB : 16 * MiB);
  const result = await survey(gpu, bytes, Boolean(html));
  await gpu.close();

  if (json) printJson(result);
  else console.log(formatSurvey(result));
  if (!html) return;
  try {
    writeFileSync(html, toPage(result));
  } catch (error) {
    throw asFerryError(error, "FILE", `Cannot write the page to ${html}`);
  }
  console.error(`gpuferry: wrote ${html}`);
}
