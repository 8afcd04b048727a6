// The runs that hprof-view was given, and two of them compared.
import { div, el } from "../dom.js";
import { count } from "../format.js";
import { fetchJson } from "../source.js";
import { tableElement } from "../table.js";
import { article } from "./article.js";

/**
 * @typedef {{name: string, command?: string, label?: string, started?: string, ranks?: number,
 *     complete?: boolean}} Run
 */

const HEADINGS = ["A", "B", "run", "label", "ranks", "started", "state", "command"];

/** @param {Run} run */
function stateOf(run) {
  if (run.complete === undefined) return "not merged yet";
  return run.complete ? "complete" : "incomplete";
}

/** @param {Run[]} runs */
export function runsPage(runs) {
  const chosen = [0, Math.min(1, runs.length - 1)];
  const compare = el("a", { className: "primary" }, "Compare A with B");
  const point = () => (compare.href = `#compare?a=${chosen[0]}&b=${chosen[1]}`);
  point();
  const lines = runs.map((run, number) => {
    const radios = chosen.map((current, side) =>
      el("input", {
        type: "radio",
        name: HEADINGS[side],
        checked: current === number,
        onchange: () => {
          chosen[side] = number;
          point();
        },
      }),
    );
    const link = el("a", { href: `#overview?run=${number}` }, run.name);
    const cells = [
      ...radios,
      link,
      run.label,
      run.ranks ? count(run.ranks) : "",
      run.started,
      stateOf(run),
      run.command,
    ];
    return el("tr", {}, ...cells.map((cell) => el("td", { className: "text" }, cell)));
  });
  const head = el("tr", {}, ...HEADINGS.map((text) => el("th", { className: "text" }, text)));
  return article(
    "Runs",
    "Open one, or choose two to compare.",
    div("tools", compare),
    div("scroll", el("table", {}, el("thead", {}, head), el("tbody", {}, ...lines))),
  );
}

/** @param {Run[]} runs @param {Record<string, string>} params @param {AbortSignal} signal */
export async function comparePage(runs, { a = "0", b = "0" }, signal) {
  const { diff } = await fetchJson("diff", { a, b }, signal);
  const link = (/** @type {string} */ side, /** @type {string} */ run) => {
    return el("a", { href: `#overview?run=${run}` }, `${side}: ${runs[Number(run)].name}`);
  };
  return article(
    "What changed from A to B",
    "",
    div("evidence", link("A", a), link("B", b)),
    tableElement(diff, { links: false }),
  );
}
