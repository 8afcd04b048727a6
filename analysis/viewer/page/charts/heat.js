// Ranks by time: the share of each moment that a rank spent in one state.
import { addressOf } from "../address.js";
import { colour } from "../canvas.js";
import { choice, div, fill, notes } from "../dom.js";
import { groupName, instant, roundStep } from "../format.js";
import { fromBase64 } from "../source.js";
import { gridElement, scaleElement } from "./grid.js";

/** @typedef {import("../types.js").Heat} Heat */

const STATES = [
  { label: "Compute", hue: "code" },
  { label: "MPI", hue: "mpi" },
  { label: "CUDA calls", hue: "cuda" },
  { label: "Off CPU", hue: "idle" },
];
const MPI = 1;
const TICK_ROOM = 1.5; /* a time can be longer than a rank's number */

/** @type {WeakMap<Heat, {shares: Uint8Array, means: Map<string, number[]>}>} */
const unpacked = new WeakMap();

/** @param {Heat} heat */
function unpack(heat) {
  const known = unpacked.get(heat) ?? { shares: fromBase64(heat.shares), means: new Map() };
  unpacked.set(heat, known);
  return known;
}

/**
 * Percentages by bin and state.
 * @param {Heat} heat
 * @param {?number[]} ranks Null for all.
 */
function meansOf(heat, ranks) {
  const { shares, means } = unpack(heat);
  const cells = heat.bins * STATES.length;
  let found = means.get(String(ranks));
  if (!found) {
    const groups = [...heat.groups.keys()].filter((group) => {
      return (
        !ranks ||
        ranks.some((rank) => rank >= heat.groups[group][0] && rank <= heat.groups[group][1])
      );
    });
    found = Array.from({ length: cells }, (_, cell) => {
      return groups.reduce((sum, group) => sum + shares[group * cells + cell], 0) / groups.length;
    });
    means.set(String(ranks), found);
  }
  return found;
}

/**
 * Stacks the mean states of some ranks over time.
 * @param {Pick<CanvasRenderingContext2D, "fillStyle" | "fillRect">} ctx
 * @param {Heat} heat
 * @param {?number[]} ranks
 * @param {(time: number) => number} xOf
 * @param {number} top
 * @param {number} height
 */
export function drawMeanStates(ctx, heat, ranks, xOf, top, height) {
  const means = meansOf(heat, ranks);
  for (let bin = 0; bin < heat.bins; bin++) {
    const [left, right] = [bin, bin + 1].map((edge) =>
      Math.round(xOf(heat.from + edge * heat.binWidth)),
    );
    let y = top + height;
    STATES.forEach(({ hue }, state) => {
      const part = (height * means[bin * STATES.length + state]) / 100;
      y -= part;
      ctx.fillStyle = colour(hue);
      ctx.fillRect(left, y, right - left, part);
    });
  }
}

/** @param {Heat} heat @param {number} apart */
function timeTicks({ from, bins, binWidth }, apart) {
  const step = roundStep(TICK_ROOM * apart * binWidth);
  /** @type {[number, string][]} */
  const ticks = [];
  for (let time = Math.ceil(from / step) * step; time <= from + bins * binWidth; time += step) {
    ticks.push([(time - from) / binWidth, time ? instant(time, step) : "0"]);
  }
  return ticks;
}

/** @param {Heat} heat @param {number} height @param {AbortSignal} signal */
export function heatChart(heat, height, signal) {
  if (!heat.bins) return notes(["This run has no events over time."]);
  const { shares } = unpack(heat);
  const at = (/** @type {number} */ group, /** @type {number} */ bin) =>
    (group * heat.bins + bin) * STATES.length;
  const timeOf = (/** @type {number} */ bin) => heat.from + bin * heat.binWidth;
  const used = [MPI, 0, 2, 3].filter((state) =>
    shares.some((share, i) => share > 0 && i % STATES.length === state),
  );
  if (!used.length) return notes(["These ranks kept only totals, which have no place in time."]);
  const body = div("");
  const states = choice(
    used.map((state) => STATES[state].label),
    (chosen) =>
      fill(
        body,
        gridElement(
          {
            rows: heat.groups.length,
            columns: heat.bins,
            height,
            labelWidth: 76,
            share: (group, bin) => {
              const isTraced = STATES.some((_, state) => shares[at(group, bin) + state] > 0);
              return isTraced ? shares[at(group, bin) + used[chosen]] / 100 : null;
            },
            rowLabel: (group) => `rank ${heat.groups[group][0]}`,
            ticks: (apart) => timeTicks(heat, apart),
            tip: (group, bin) => [
              `${groupName(heat.groups[group])}, from ${instant(timeOf(bin), heat.binWidth)}`,
              ...used.map((state) => `${STATES[state].label}: ${shares[at(group, bin) + state]}%`),
            ],
            link: (group, bin) =>
              addressOf("timeline", {
                rank: heat.groups[group][0],
                begin: timeOf(bin - 1),
                end: timeOf(bin + 2),
              }),
          },
          signal,
        ),
      ),
  );
  const joined = heat.groups.some(([first, last]) => first !== last);
  return div(
    "",
    div("tools", states, scaleElement("0", "100% of the time")),
    body,
    joined && notes(["A row is the mean of neighbouring ranks."]),
  );
}
