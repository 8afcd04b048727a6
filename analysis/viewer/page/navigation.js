// What surrounds every page: the bar at the top, and the list of pages at the side.
import { addressOf, changeAddress } from "./address.js";
import { button, div, el } from "./dom.js";
import { counted, duration, instant } from "./format.js";

/** @typedef {import("./types.js").Layout} Layout */

const MAIN_PAGES = [
  ["overview", "Verdict"],
  ["timeline", "Timeline"],
  ["heat", "Heat map"],
  ["imbalance", "Imbalance"],
  ["matrix", "Communication"],
  ["flame", "Flame graph"],
];
const CHART_VIEWS = [
  ["gpu-roofline", "GPU roofline"],
  ["gpu-stalls", "GPU stalls"],
];

/**
 * @param {Layout} layout
 * @param {Record<string, number>} counts The rows of each view, where that is known yet.
 * @param {string} current
 */
export function navigation(layout, counts, current) {
  const link = (/** @type {string} */ page, /** @type {string} */ label, title = "") => {
    return el(
      "a",
      { href: addressOf(page), title, className: page === current ? "current" : "" },
      label,
    );
  };
  const links = (/** @type {boolean} */ empty) =>
    layout.views
      .filter((view) => (counts[view.name] === 0) === empty)
      .map((view) => link(`view/${view.name}`, view.name, view.summary));
  const empty = links(true);
  const open = empty.some((it) => it.className === "current");
  return [
    ...MAIN_PAGES.map(([page, label]) => link(page, label)),
    ...CHART_VIEWS.filter(([view]) => counts[view] > 0).map(([view, label]) =>
      link(`view/${view}`, label),
    ),
    el("h4", {}, "Tables"),
    div("views", ...links(false)),
    empty.length > 0 &&
      el(
        "details",
        { className: "views", open },
        el("summary", {}, `${empty.length} without rows`),
        ...empty,
      ),
  ];
}

/** @param {Layout} layout */
export function runTitle(layout) {
  const entries = [layout.label, counted(layout.rankCount, "rank"), duration(layout.end)].filter(
    Boolean,
  );
  return div(
    "title",
    el("b", {}, layout.program),
    el("span", { className: "dim" }, entries.join(" · ")),
  );
}

/**
 * The chosen interval and ranks, which can be changed here.
 * @param {Record<string, string>} params
 * @param {boolean} choosesRanks
 */
export function selectionTools({ from, to, ranks }, choosesRanks) {
  const step = (Number(to) - Number(from)) / 1000;
  const input = el("input", {
    type: "text",
    id: "ranks",
    placeholder: "all, or 0,8-15",
    value: ranks ?? "",
  });
  input.onchange = () => changeAddress({ ranks: input.value.trim() });
  return [
    from &&
      to &&
      div(
        "chip",
        `Only ${instant(Number(from), step)} to ${instant(Number(to), step)}`,
        button("×", "Show the whole run", () => changeAddress({ from: null, to: null })),
      ),
    choosesRanks && el("label", {}, "Ranks", input),
  ];
}
