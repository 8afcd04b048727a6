// Starts the page, and shows whichever part of it the address names.
import { readAddress } from "./address.js";
import { forgetColours } from "./canvas.js";
import { button, div, el, fill, hideTip, messageOf } from "./dom.js";
import { navigation, runTitle, selectionTools } from "./navigation.js";
import { flamePage, heatPage, matrixPage, distributionPage } from "./pages/charts.js";
import { overviewPage } from "./pages/overview.js";
import { comparePage, runsPage } from "./pages/runs.js";
import { functionPage, viewPage } from "./pages/tables.js";
import { timelinePage } from "./pages/timeline.js";
import { fetchJson, embeddedSource, servedSource } from "./source.js";

/** @typedef {import("./source.js").Source} Source */
/**
 * @typedef {{source: Source, layout: import("./types.js").Layout, counts: ?Record<string, number>}}
 *     OpenRun
 */

/**
 * @type {Map<string, (context: import("./types.js").Context, name: string) =>
 *     Promise<HTMLElement>>}
 */
const PAGES = new Map([
  ["overview", overviewPage],
  ["timeline", timelinePage],
  ["heat", heatPage],
  ["imbalance", distributionPage],
  ["matrix", matrixPage],
  ["flame", flamePage],
  ["function", functionPage],
  ["view", viewPage],
]);

/** These can show some ranks without hprof-view. */
const CHOOSE_RANKS = ["timeline", "flame"];
const COUNTS_DELAY_MS = 1500; /* so that counting does not hold up the first picture */

const [header, side, main] = [el("header"), el("nav"), el("main")];
const data = document.getElementById("data")?.textContent ?? "";
const darkSystem = matchMedia("(prefers-color-scheme: dark)");

/** @type {Map<string, OpenRun>} */
const opened = new Map();
/** @type {?import("./pages/runs.js").Run[]} */
let runs = null;
let pageAbort = new AbortController();

/** @param {string} number */
async function openRun(number) {
  let run = opened.get(number);
  if (!run) {
    const source = data ? await embeddedSource(data) : servedSource(number);
    const sizes = Object.entries(source.known).map(([name, part]) => [name, part.rows?.length]);
    run = {
      source,
      layout: await source.layout(),
      counts: source.live ? null : Object.fromEntries(sizes),
    };
    opened.set(number, run);
  } else if (runs && runs.length > 1) {
    run.layout = await run.source.layout(); /* the server may have closed it meanwhile */
  }
  return run;
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.className = dark ? "dark" : "";
  forgetColours();
}

/** @param {...import("./dom.js").Child} middle */
function fillHeader(...middle) {
  const theme = button("◐", "Light or dark", () => {
    setTheme(!document.documentElement.className);
    show();
  });
  const hasList = runs !== null && runs.length > 1;
  fill(
    header,
    el("b", { className: "brand" }, "hprof"),
    hasList && el("a", { href: "#runs" }, "All runs"),
    ...middle,
    theme,
  );
}

/** @param {OpenRun} run @param {string} page @param {AbortSignal} signal */
function countRowsSoon(run, page, signal) {
  const timer = setTimeout(async () => {
    const parts = await run.source.parts({ names: "counts" }, signal).catch(() => null);
    run.counts = parts?.counts ?? null;
    if (run.counts && !signal.aborted) fill(side, ...navigation(run.layout, run.counts, page));
  }, COUNTS_DELAY_MS);
  signal.addEventListener("abort", () => clearTimeout(timer));
}

/** @param {string} page @param {Record<string, string>} params @param {AbortSignal} signal */
async function runPage(page, params, signal) {
  const run = await openRun(params.run ?? "0");
  const { source, layout } = run;
  const [kind, name] = page.split("/");
  if (signal.aborted) return div("");
  const chosen = source.live ? params : { ranks: params.ranks };
  document.title = `${layout.program} – hprof`;
  fillHeader(
    runTitle(layout),
    div("grow"),
    ...selectionTools(chosen, source.live || CHOOSE_RANKS.includes(kind)),
  );
  fill(side, ...navigation(layout, run.counts ?? {}, page));
  if (!run.counts) countRowsSoon(run, page, signal);
  const { from, to, ranks } = params;
  /** @type {import("./types.js").Context["parts"]} */
  const parts = (names, operand) =>
    source.parts({ names: names.join(","), from, to, ranks, operand }, signal);
  return (PAGES.get(kind) ?? overviewPage)({ source, layout, params, signal, parts }, name);
}

/** @param {AbortSignal} signal */
async function currentPage(signal) {
  const { page, params } = readAddress();
  if (!data && (!runs || page === "runs")) runs = await fetchJson("runs", {}, signal);
  const isAboutAll = page === "runs" || page === "compare" || (!page && runs && runs.length > 1);
  if (!runs || !isAboutAll) return runPage(page || "overview", params, signal);
  fillHeader(div("grow"));
  fill(side);
  return page === "compare" ? comparePage(runs, params, signal) : runsPage(runs);
}

async function show() {
  pageAbort.abort();
  pageAbort = new AbortController();
  const { signal } = pageAbort;
  hideTip();
  main.setAttribute("aria-busy", "true");
  fill(main, div("loading", "Working…"));
  const page = await currentPage(signal).catch((error) => {
    return div("sheet", div("warning", el("p", {}, `Cannot show this: ${messageOf(error)}`)));
  });
  if (signal.aborted) return;
  fill(main, page);
  main.setAttribute("aria-busy", "false");
}

setTheme(darkSystem.matches);
darkSystem.onchange = () => {
  setTheme(darkSystem.matches);
  show();
};
document.body.append(header, side, main);
addEventListener("hashchange", show);
show();
