// Draws the rows on the screen, with their labels.
import { FONT, colour, fadedColour, writeWithin } from "../canvas.js";
import { drawMeanStates } from "../charts/heat.js";
import { counted, measure, roundStep } from "../format.js";
import { Raster } from "./raster.js";
import { LEVEL_HEIGHT } from "./rows.js";
import { drawNames, drawSpans, drawValues, levelOf } from "./spans.js";
import { LABEL_WIDTH } from "./viewport.js";

/** @typedef {import("./rows.js").Row} Row */
/** @typedef {import("./tile.js").Tile} Tile */
/** @typedef {import("../types.js").Track} Track */

/**
 * All that one drawing needs.
 * @typedef {object} DrawState
 * @property {CanvasRenderingContext2D} ctx
 * @property {import("./viewport.js").Viewport} viewport
 * @property {import("./rows.js").Rows} rows
 * @property {?Tile} tile
 * @property {?import("../types.js").Heat} heat
 * @property {Record<string, boolean>} shown Which of waits, path and arrows are switched on.
 * @property {string} query The search text, in lower case.
 */
/**
 * Text goes above the raster, so `named` collects the bands that get some.
 * @typedef {DrawState & {raster: Raster, named: import("./spans.js").Band[]}} RasterState
 */

const INDENT = 12;
const LABEL_HEIGHT = 11;
const PATH_HEIGHT = 3;

/**
 * @param {RasterState} state
 * @param {Tile} tile
 * @param {Track} track
 * @param {number} top
 * @param {number} height
 */
function drawThread(state, tile, track, top, height) {
  const { raster, viewport } = state;
  const layer = (/** @type {string} */ name) => tile.spans(track.id, name);
  const left = viewport.nearX(Math.max(track.begin, tile.raw.from));
  raster.fillStyle = state.query ? fadedColour("code") : colour("code");
  raster.fillRect(
    left,
    top,
    Math.max(viewport.nearX(Math.min(track.end, tile.raw.to)) - left, 0),
    height,
  );
  if (state.query)
    drawSpans(state, levelOf(viewport, layer("samples"), -1), top, height, { solid: true });
  drawSpans(state, layer("offCpu"), top, height, { fill: colour("idle") });
  drawSpans(state, layer("unrecorded"), top, height, { fill: colour("page") });
  drawSpans(state, layer("spans"), top, height);
  if (state.shown.waits && !state.query) {
    const style = { fill: colour("wait"), stripes: colour("wait-stripe") };
    drawSpans(state, layer("waits"), top, height, style);
  }
  state.named.push({ spans: layer("spans"), top, height });
  if (state.shown.path) {
    const thick = Math.min(PATH_HEIGHT, height / 2);
    drawSpans(state, layer("critical"), top + height - thick, thick, {
      fill: colour("path"),
      solid: true,
    });
  }
}

/**
 * @param {RasterState} state
 * @param {Tile} tile
 * @param {Track} track
 * @param {Row} row
 * @param {number} top
 */
function drawStacks(state, tile, track, row, top) {
  const samples = tile.spans(track.id, "samples");
  for (let level = 0; (level + 1) * LEVEL_HEIGHT < row.height; level++) {
    const spans = levelOf(state.viewport, samples, row.open ? level : -1);
    const band = { spans, top: top + level * LEVEL_HEIGHT, height: LEVEL_HEIGHT - 1 };
    drawSpans(state, spans, band.top, band.height, { solid: true });
    state.named.push(band);
  }
}

/** @param {RasterState} state @param {Row} row */
function drawRow(state, row) {
  const { raster, viewport, tile } = state;
  const gap = row.height >= LEVEL_HEIGHT ? 2 : 1;
  const [top, height] = [row.top - viewport.scrollTop + gap - 1, row.height - gap];
  const track = row.track;
  if (row.type === "host") {
    raster.fillStyle = colour("panel");
    raster.fillRect(LABEL_WIDTH, top - 1, viewport.width, row.height);
    if (!row.open && state.heat)
      drawMeanStates(
        raster,
        state.heat,
        row.ranks ?? [],
        (time) => viewport.nearX(time),
        top,
        height,
      );
  }
  if (!track || !tile?.has(track.id)) return;
  if (row.type === "thread") drawThread(state, tile, track, top, height);
  if (row.type === "stacks") drawStacks(state, tile, track, row, top);
  if (row.type === "spans") {
    drawSpans(state, tile.spans(track.id, "spans"), top, height);
    state.named.push({ spans: tile.spans(track.id, "spans"), top, height });
  }
  if (row.type === "values")
    drawValues(state, tile.spans(track.id, "spans"), top + 2, height - 2, track.peak ?? 0);
}

/**
 * @param {CanvasRenderingContext2D} ctx
 * @param {number} x
 * @param {number} y
 * @param {boolean} open
 */
function drawFold(ctx, x, y, open) {
  const corners = open
    ? [
        [-1, -2],
        [7, -2],
        [3, 3],
      ]
    : [
        [1, -4],
        [6, 0],
        [1, 4],
      ];
  ctx.beginPath();
  for (const [dx, dy] of corners) ctx.lineTo(x + dx, y + dy);
  ctx.fill();
}

/** @param {DrawState} state @param {Row} row */
function drawLabel({ ctx, viewport }, row) {
  const top = row.top - viewport.scrollTop;
  if (row.type === "host") {
    ctx.fillStyle = colour("panel");
    ctx.fillRect(0, top, LABEL_WIDTH, row.height);
  }
  /* Thin rows share their labels. */
  const every = roundStep(LABEL_HEIGHT / row.height);
  if (every > 1 && (row.track?.rank ?? 0) % every !== 0) return;
  const x = 6 + row.indent * INDENT;
  const y = top + Math.min(row.height / 2, LABEL_HEIGHT);
  ctx.fillStyle = colour("dim");
  if (row.open !== undefined) drawFold(ctx, x, y, row.open);
  if (row.type === "values") {
    const peak = `peak ${measure(row.track?.peak ?? 0, row.track?.unit ?? "")}`;
    writeWithin(ctx, peak, x + INDENT, y + LABEL_HEIGHT + 1, LABEL_WIDTH - x - INDENT);
  }
  ctx.fillStyle = colour("text");
  ctx.font = row.type === "host" || (row.indent === 1 && row.open) ? `600 ${FONT}` : FONT;
  const label = row.ranks ? `${row.label} (${counted(row.ranks.length, "rank")})` : row.label;
  writeWithin(ctx, label, x + INDENT, y, LABEL_WIDTH - x - INDENT - 4);
  ctx.font = FONT;
}

/**
 * `overlay` draws above the rows, and below their labels.
 * @param {DrawState} state
 * @param {() => void} overlay
 */
export function drawRows(state, overlay) {
  const { ctx, viewport } = state;
  const rows = state.rows.between(viewport.scrollTop, viewport.scrollTop + viewport.height);
  /** @type {RasterState} */
  const rasterState = { ...state, raster: new Raster(ctx, colour("page")), named: [] };
  for (const row of rows) drawRow(rasterState, row);
  rasterState.raster.show();
  for (const band of rasterState.named) drawNames(ctx, viewport, band);
  overlay();
  ctx.fillStyle = colour("page");
  ctx.fillRect(0, 0, LABEL_WIDTH, viewport.height);
  for (const row of rows) drawLabel(state, row);
  ctx.fillStyle = colour("line");
  ctx.fillRect(LABEL_WIDTH - 1, 0, 1, viewport.height);
}
