// A view's table, and a function with its callers and callees.
import { addressOf, changeAddress } from "../address.js";
import { rooflineChart, stallChart } from "../charts/kernels.js";
import { div, el, messageOf, notes } from "../dom.js";
import { tableElement } from "../table.js";
import { section, article } from "./article.js";

/** @typedef {import("../types.js").Context} Context */
/** @typedef {import("../types.js").Table} Table */

/**
 * Views with a chart above their table.
 * @type {Map<string, (table: Table, signal: AbortSignal) => ?HTMLElement>}
 */
const CHARTS = new Map([
  ["gpu-roofline", rooflineChart],
  ["gpu-stalls", stallChart],
]);

/** Views whose names are not of functions. */
const UNLINKED = ["communicators", "threads", "counter-timeline"];

/** @param {string} word @param {string} value */
function operandInput(word, value) {
  const input = el("input", { type: "text", placeholder: word.toLowerCase(), value });
  input.onchange = () => changeAddress({ operand: input.value.trim() });
  return div("tools", input);
}

/** @param {Context} context @param {string} name */
export async function viewPage(context, name) {
  const view = context.layout.views.find((it) => it.name === name);
  if (!view) throw new Error(`there is no view '${name}'`);
  const { filter, operand } = context.params;
  const input = context.source.live && view.operand && operandInput(view.operand, operand ?? "");
  /** @type {Table | undefined} */
  let table;
  try {
    table = (await context.parts([name], operand))[name];
  } catch (error) {
    if (!input) throw error;
    return article(name, view.summary, input, notes([messageOf(error)]));
  }
  if (!table)
    return article(
      name,
      view.summary,
      notes(["A report quotes no source files; hprof-view shows this view."]),
    );
  return article(
    name,
    view.summary,
    input,
    CHARTS.get(name)?.(table, context.signal),
    tableElement(table, { filter, links: !UNLINKED.includes(name) }),
  );
}

/**
 * The rows with that name in a column, which is then left out.
 * @param {Table} table
 * @param {string} column
 * @param {string} name
 */
function rowsAbout(table, column, name) {
  const at = table.columns.findIndex((it) => it.name === column);
  const isKept = (/** @type {number} */ i) =>
    i !== at && table.columns[i].name !== `${column}_module`;
  return {
    columns: table.columns.filter((_, i) => isKept(i)),
    rows: table.rows
      .filter((row) => row[at] === name)
      .map((row) => row.filter((_, i) => isKept(i))),
    notes: [],
  };
}

/** The title, the view, and its column with the function's name. */
const ABOUT_A_FUNCTION = [
  ["Time", "flat", "name"],
  ["On the GPU", "gpu-kernels", "name"],
  ["As a copy", "gpu-copies", "name"],
  ["As a region", "regions", "name"],
  ["Over the ranks", "imbalance", "name"],
  ["Callers", "callgraph", "callee"],
  ["Callees", "callgraph", "caller"],
  ["Lines", "lines", "name"],
];

/** @param {Context} context */
export async function functionPage(context) {
  const name = context.params.name ?? "";
  const parts = await context.parts([...new Set(ABOUT_A_FUNCTION.map(([, view]) => view))]);
  const sections = ABOUT_A_FUNCTION.flatMap(([title, view, column]) => {
    const table = rowsAbout(parts[view], column, name);
    return table.rows.length ? [section(title, tableElement(table, { bare: true }))] : [];
  });
  const isCut = parts.callgraph.notes.some((/** @type {string} */ note) =>
    note.startsWith("Showing"),
  );
  return article(
    name,
    "",
    div(
      "evidence",
      el("a", { href: addressOf("timeline", { search: name }) }, "Find it on the timeline"),
      context.source.live &&
        el("a", { href: addressOf("view/source", { operand: name }) }, "Source"),
    ),
    ...sections,
    !sections.length && notes(["No table has a function of this name."]),
    isCut &&
      notes(["The call graph's smallest arcs are left out here; hprof-report callgraph has them."]),
  );
}
