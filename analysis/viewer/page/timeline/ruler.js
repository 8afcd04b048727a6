// Above the rows: the whole run in small, and the times on the screen.
import { colour, prepare } from "../canvas.js";
import { drawMeanStates } from "../charts/heat.js";
import { duration, instant, roundStep } from "../format.js";
import { LABEL_WIDTH } from "./viewport.js";

export const OVERVIEW_HEIGHT = 30;
const HEIGHT = OVERVIEW_HEIGHT + 22;
const TICK_PIXELS = 115;

/** @typedef {import("./viewport.js").Viewport} Viewport */

/**
 * @param {CanvasRenderingContext2D} ctx
 * @param {Viewport} viewport
 * @param {?import("../types.js").Heat} heat
 */
function drawOverview(ctx, viewport, heat) {
  const xOf = (/** @type {number} */ time) =>
    LABEL_WIDTH + (Math.min(time, viewport.end) / viewport.end) * viewport.width;
  if (heat) drawMeanStates(ctx, heat, null, xOf, 2, OVERVIEW_HEIGHT - 4);
  const [left, right] = [xOf(viewport.from), xOf(viewport.to)];
  ctx.fillStyle = colour("page");
  ctx.globalAlpha = 0.6;
  ctx.fillRect(LABEL_WIDTH, 0, left - LABEL_WIDTH, OVERVIEW_HEIGHT);
  ctx.fillRect(right, 0, LABEL_WIDTH + viewport.width - right, OVERVIEW_HEIGHT);
  ctx.globalAlpha = 1;
  ctx.strokeStyle = colour("accent");
  ctx.lineWidth = 2;
  ctx.strokeRect(left + 1, 1, Math.max(right - left - 2, 0.1), OVERVIEW_HEIGHT - 2);
}

/**
 * Shades the chosen interval.
 * @param {CanvasRenderingContext2D} ctx
 * @param {Viewport} viewport
 * @param {?number[]} range
 * @param {number} top
 * @param {number} height
 */
export function drawRange(ctx, viewport, range, top, height) {
  if (!range) return;
  const [left, right] = range.map((time) => Math.max(viewport.nearX(time), LABEL_WIDTH));
  ctx.fillStyle = colour("accent");
  ctx.fillRect(left, top, 1, height);
  ctx.fillRect(right, top, 1, height);
  ctx.globalAlpha = 0.16;
  ctx.fillRect(left, top, right - left, height);
  ctx.globalAlpha = 1;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Viewport} viewport
 * @param {?import("../types.js").Heat} heat
 * @param {?number[]} range
 */
export function drawRuler(canvas, viewport, heat, range) {
  const ctx = prepare(canvas, LABEL_WIDTH + viewport.width, HEIGHT);
  const middle = (OVERVIEW_HEIGHT + HEIGHT) / 2;
  drawOverview(ctx, viewport, heat);
  drawRange(ctx, viewport, range, OVERVIEW_HEIGHT, HEIGHT - OVERVIEW_HEIGHT);
  ctx.fillStyle = colour("dim");
  ctx.fillText(`All ranks, ${duration(viewport.end)}`, 8, OVERVIEW_HEIGHT / 2);
  ctx.fillText(`On screen: ${duration(viewport.extent)}`, 8, middle);
  const step = roundStep(TICK_PIXELS * viewport.pixel);
  for (let time = Math.ceil(viewport.from / step) * step; time <= viewport.to; time += step) {
    const [x, label] = [Math.round(viewport.x(time)), time ? instant(time, step) : "0"];
    ctx.fillRect(x, middle - 5, 1, HEIGHT);
    if (x + 4 + ctx.measureText(label).width < LABEL_WIDTH + viewport.width)
      ctx.fillText(label, x + 4, middle);
  }
}
