// A grid of coloured cells with axes and a scale, which three charts share.
import { colour, onResize, prepare, ramp, writeWithin } from "../canvas.js";
import { div, el, hideTip, showTip } from "../dom.js";
import { roundStep } from "../format.js";

/**
 * @typedef {object} Grid
 * @property {number} rows
 * @property {number} columns
 * @property {(row: number, column: number) => ?number} share From 0 to 1; null is empty.
 * @property {(row: number) => string} rowLabel
 * @property {(apart: number) => [number, string][]} ticks Their places, in columns, and labels.
 * @property {(row: number, column: number) => string[]} tip
 * @property {(row: number, column: number) => string} link
 * @property {number} height The most that the cells may take.
 * @property {number} [labelWidth]
 * @property {boolean} [square]
 * @property {(row: number) => string} [rowNote] On the right.
 */

const AXIS_HEIGHT = 22;
const NOTE_WIDTH = 250;
const LABEL_HEIGHT = 16;
const TICK_PIXELS = 60;
const LABEL_WIDTH = 64;
const TALLEST_CELL = 24;
const LARGEST_SQUARE = 60;
const SPACED_CELL = 8;

/**
 * Cells that share a pixel show the largest, so that one odd rank among thousands is seen.
 * @param {number} count
 * @param {number} size
 */
function bandsOf(count, size) {
  const step = Math.ceil(1 / Math.min(size, 1));
  const gap = size >= SPACED_CELL ? 1 : 0;
  return Array.from({ length: Math.ceil(count / step) }, (_, band) => {
    const [first, end] = [band * step, Math.min((band + 1) * step, count)];
    const at = Math.round(first * size);
    return { first, end, at, size: Math.max(Math.round(end * size) - at - gap, 1) };
  });
}

/** @typedef {ReturnType<typeof bandsOf>[number]} Band */

/** @param {Grid} grid @param {Band} rows @param {Band} columns */
function largestIn(grid, rows, columns) {
  let best = { row: rows.first, column: columns.first, share: -1 };
  for (let row = rows.first; row < rows.end; row++) {
    for (let column = columns.first; column < columns.end; column++) {
      const share = grid.share(row, column) ?? -1;
      if (share > best.share) best = { row, column, share };
    }
  }
  return best;
}

/**
 * @param {CanvasRenderingContext2D} ctx
 * @param {Grid} grid
 * @param {number} left
 * @param {number} width
 * @param {number} height Of a cell.
 */
function drawAxes(ctx, grid, left, width, height) {
  ctx.fillStyle = colour("text");
  for (let row = 0; row < grid.rows; row += roundStep(LABEL_HEIGHT / height)) {
    const y = Math.max((row + 0.5) * height, LABEL_HEIGHT / 3);
    ctx.textAlign = "right";
    writeWithin(ctx, grid.rowLabel(row), left - 6, y, left - 8);
    ctx.textAlign = "left";
    if (grid.rowNote)
      writeWithin(ctx, grid.rowNote(row), left + grid.columns * width + 8, y, NOTE_WIDTH - 8);
  }
  ctx.fillStyle = colour("dim");
  ctx.textAlign = "center";
  for (const [column, label] of grid.ticks(TICK_PIXELS / width)) {
    const x = left + column * width;
    if (x + ctx.measureText(label).width / 2 > left + grid.columns * width + LABEL_HEIGHT) break;
    ctx.fillRect(x, grid.rows * height, 1, 4);
    ctx.fillText(label, x, grid.rows * height + AXIS_HEIGHT / 2 + 2);
  }
}

/**
 * The ticks of a grid whose columns each have a name.
 * @param {number} columns
 * @param {(column: number) => string} nameOf
 * @returns {Grid["ticks"]}
 */
export function namedTicks(columns, nameOf) {
  return (apart) => {
    const step = roundStep(apart);
    return Array.from({ length: Math.ceil(columns / step) }, (_, i) => [
      i * step + 0.5,
      nameOf(i * step),
    ]);
  };
}

/** @param {HTMLCanvasElement} canvas @param {Grid} grid @param {number} room */
function draw(canvas, grid, room) {
  const left = grid.labelWidth ?? LABEL_WIDTH;
  let width = (room - left - (grid.rowNote ? NOTE_WIDTH : LABEL_HEIGHT)) / grid.columns;
  let height = Math.min(grid.height / grid.rows, grid.square ? LARGEST_SQUARE : TALLEST_CELL);
  if (grid.square) width = height = Math.min(width, height);
  if (width <= 0) return;
  const ctx = prepare(canvas, room, grid.rows * height + AXIS_HEIGHT);
  const [rows, columns] = [bandsOf(grid.rows, height), bandsOf(grid.columns, width)];
  for (const row of rows) {
    for (const column of columns) {
      const { share } = largestIn(grid, row, column);
      ctx.fillStyle = share < 0 ? colour("panel") : ramp(share);
      ctx.fillRect(left + column.at, row.at, column.size, row.size);
    }
  }
  drawAxes(ctx, grid, left, width, height);
  const cellAt = (/** @type {MouseEvent} */ event) => {
    const row = rows.find(({ at, size }) => event.offsetY <= at + size);
    const column = columns.find(({ at, size }) => event.offsetX - left <= at + size);
    return row && column && event.offsetX >= left ? largestIn(grid, row, column) : null;
  };
  canvas.onmousemove = (event) => {
    const cell = cellAt(event);
    canvas.style.cursor = cell ? "pointer" : "";
    showTip(event, cell ? grid.tip(cell.row, cell.column) : []);
  };
  canvas.onclick = (event) => {
    const cell = cellAt(event);
    if (cell) location.hash = grid.link(cell.row, cell.column);
  };
}

/** @param {Grid} grid @param {AbortSignal} signal */
export function gridElement(grid, signal) {
  const canvas = el("canvas", { onmouseleave: hideTip });
  const box = div("chart", canvas);
  onResize(box, () => draw(canvas, grid, box.clientWidth), signal);
  return box;
}

/** @param {string} low @param {string} high */
export function scaleElement(low, high) {
  return el("span", { className: "scale" }, low, el("i"), high);
}
