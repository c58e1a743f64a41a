import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";

const executablePath = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)))
  .find((path) => existsSync(path));

/** A reason to skip, or false where there is a browser. */
export const noBrowser = executablePath === undefined && "no Chromium on PATH";

export async function launchBrowser() {
  const { chromium } = await import("playwright-core");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Opens a file. `problems` collects script errors, dialogs and requests for anything else. */
export async function openPage(browser, path, options = {}) {
  const url = pathToFileURL(path).href;
  const page = await browser.newPage({ viewport: { width: 1200, height: 600 }, ...options });
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("dialog", (dialog) => dialog.dismiss().then(() => problems.push("dialog")));
  page.on("request", (request) => request.url() === url || problems.push(request.url()));
  await page.goto(url);
  return { page, problems };
}
