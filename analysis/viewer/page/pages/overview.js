// The first page: the verdict, the efficiency figures, and the run at a glance.
import { addressOf } from "../address.js";
import { heatChart } from "../charts/heat.js";
import { div, el, notes } from "../dom.js";
import { NS_PER_S, count, duration, percent } from "../format.js";
import { recordsOf } from "../table.js";
import { section } from "./article.js";

const HEAT_HEIGHT = 200;
const POOR = 0.8; /* below it, POP's guidance calls an efficiency worth looking into */

const FACTORS = [
  ["parallel", "Parallel efficiency", "load balance × communication", "view/efficiency"],
  ["load_balance", "Load balance", "mean ÷ most time outside MPI", "imbalance"],
  ["communication", "Communication", "serialisation × transfer", "view/mpi"],
  ["serialisation", "Serialisation", "on a network that costs nothing", "view/waits"],
  ["transfer", "Transfer", "ideal ÷ real elapsed time", "matrix"],
];

/** @param {Record<string, any>} finding */
function findingElement({ name, ranks, view, text }) {
  const rank = /^\d+/.exec(ranks ?? "")?.[0];
  return el(
    "li",
    {},
    el("p", {}, text),
    div(
      "evidence",
      el("a", { href: addressOf(`view/${view}`, { filter: name }) }, `Evidence: ${view}`),
      rank && el("a", { href: addressOf("timeline", { rank }) }, `Rank ${rank} on the timeline`),
      name && el("a", { href: addressOf("function", { name }) }, "Callers and callees"),
    ),
  );
}

/** @param {string} label @param {number} share @param {string} meaning @param {string} page */
function meter(label, share, meaning, page) {
  const bar = el("i");
  bar.style.width = percent(Math.min(share, 1));
  return el(
    "a",
    { className: share < POOR ? "meter poor" : "meter", href: addressOf(page) },
    el("span", {}, label),
    el("b", {}, percent(share)),
    div("track", bar),
    el("small", {}, meaning),
  );
}

/** @param {import("../types.js").Table} efficiency @param {Record<string, any>} summary */
function efficiencyElement(efficiency, summary) {
  const row = recordsOf(efficiency)[0] ?? {};
  const meters = FACTORS.filter(([key]) => typeof row[key] === "number").map(
    ([key, label, meaning, page]) => meter(label, row[key], meaning, page),
  );
  if (typeof summary.gpu_busy_percent === "number") {
    meters.push(
      meter(
        "GPU busy",
        summary.gpu_busy_percent / 100,
        "from its first work to its last",
        "view/gpu-idle",
      ),
    );
  }
  return div("", div("meters", ...meters), notes(efficiency.notes));
}

/** @param {Record<string, any>} summary */
function summaryElement(summary) {
  const time = (/** @type {?number} */ seconds) => seconds && duration(seconds * NS_PER_S);
  const number = (/** @type {?number} */ value) => value && count(value);
  const entries = [
    ["command", summary.command],
    ["started", summary.started],
    ["wall time", time(summary.wall_s)],
    ["ranks", number(summary.ranks)],
    ["hosts", number(summary.hosts)],
    ["GPUs", number(summary.gpus)],
    ["compute, all ranks", time(summary.compute_s)],
    ["MPI, all ranks", time(summary.mpi_s)],
    ["off CPU, all ranks", time(summary.off_cpu_s)],
    ["MPI calls", number(summary.mpi_calls)],
    ["messages", number(summary.messages_matched)],
    ["events lost", number(summary.events_lost)],
    ["MPI library", summary.mpi_library],
  ].filter(([, text]) => text);
  return el(
    "dl",
    {},
    ...entries.flatMap(([term, text]) => [el("dt", {}, term), el("dd", {}, text)]),
  );
}

/** @param {import("../types.js").Context} context */
export async function overviewPage(context) {
  const parts = await context.parts(["verdict", "efficiency", "summary", "run", "chart-heat"]);
  const summary = recordsOf(parts.summary)[0] ?? {};
  const warnings = div(
    "warning",
    summary.complete === false &&
      el(
        "p",
        {},
        "This run is incomplete. ",
        el("a", { href: addressOf("view/hangs") }, "Where its ranks stopped"),
      ),
    ...parts.run.notes.map((/** @type {string} */ note) => el("p", {}, note)),
  );
  return div(
    "sheet",
    section(
      "Verdict",
      ...parts.verdict.notes.map((/** @type {string} */ note) =>
        el("p", { className: "headline" }, note),
      ),
      el("ol", { className: "findings" }, ...recordsOf(parts.verdict).map(findingElement)),
      summary.gpu_advice &&
        el(
          "p",
          {},
          summary.gpu_advice,
          " ",
          el("a", { href: addressOf("view/gpu-gaps") }, "Evidence: gpu-gaps"),
        ),
    ),
    warnings,
    section("Efficiency", efficiencyElement(parts.efficiency, summary)),
    section("Ranks over time", heatChart(parts["chart-heat"], HEAT_HEIGHT, context.signal)),
    section("The run", summaryElement(summary)),
  );
}
