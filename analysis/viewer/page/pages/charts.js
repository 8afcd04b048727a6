// The pages that are one chart.
import { flameChart } from "../charts/flame.js";
import { heatChart } from "../charts/heat.js";
import { matrixChart } from "../charts/matrix.js";
import { distributionChart } from "../charts/distribution.js";
import { rankTest } from "../format.js";
import { article } from "./article.js";

/** @typedef {import("../types.js").Context} Context */

const AROUND_CHART = 220; /* pixels of headings, tools and axes */
const MIN_HEIGHT = 300;

function chartHeight() {
  return Math.max(innerHeight - AROUND_CHART, MIN_HEIGHT);
}

/** @param {Context} context */
export async function heatPage(context) {
  const parts = await context.parts(["chart-heat"]);
  return article(
    "Heat map",
    "Each rank's main thread over time. Click a cell to open the timeline there.",
    heatChart(parts["chart-heat"], chartHeight(), context.signal),
  );
}

/** @param {Context} context */
export async function distributionPage(context) {
  const parts = await context.parts(["chart-spread"]);
  return article(
    "Imbalance",
    "Each function's time on each rank. Click a cell to find it on the timeline.",
    distributionChart(parts["chart-spread"], context.signal),
  );
}

/** @param {Context} context */
export async function matrixPage(context) {
  const parts = await context.parts(["chart-matrix"]);
  return article(
    "Communication matrix",
    "Point-to-point traffic. Click a cell to see those ranks on the timeline.",
    matrixChart(parts["chart-matrix"], chartHeight(), context.signal),
  );
}

/** @param {Context} context */
export async function flamePage(context) {
  const isChosen = rankTest(context.params.ranks ?? "");
  const parts = await context.parts(["chart-flame"]);
  return article(
    "Flame graph",
    "Where the time goes, by call path. Choose ranks at the top right.",
    flameChart(parts["chart-flame"], isChosen, context.signal),
  );
}
