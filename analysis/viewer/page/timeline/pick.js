// Finds the event under the pointer, or the one that a search has found.
import { LEVEL_HEIGHT } from "./rows.js";
import { MAX_LEVELS, levelOf } from "./spans.js";
import { isNamed, spansBetween, stackOf } from "./tile.js";

/** @typedef {import("./tile.js").Span} Span */
/** @typedef {import("./tile.js").Tile} Tile */
/** @typedef {import("./viewport.js").Viewport} Viewport */

/**
 * @typedef {object} Picked
 * @property {import("../types.js").Track} track
 * @property {string} layer
 * @property {Span} span
 * @property {number} [level] In the row of stacks, if it lies there.
 */

const TOLERANCE_PIXELS = 3;

/** @param {Span[]} spans @param {number} time @param {number} tolerance */
function nearest(spans, time, tolerance) {
  const distance = (/** @type {Span} */ it) => Math.max(it.begin - time, time - it.end, 0);
  return spansBetween(spans, time - tolerance, time + tolerance).sort(
    (a, b) => distance(a) - distance(b),
  )[0];
}

/**
 * @param {Tile} tile
 * @param {Viewport} viewport
 * @param {import("./rows.js").Row} row
 * @param {number} x
 * @param {number} y
 * @returns {?Picked}
 */
export function pickAt(tile, viewport, row, x, y) {
  const track = row.track;
  if (!track) return null;
  const [time, tolerance] = [viewport.time(x), TOLERANCE_PIXELS * viewport.pixel];
  if (row.type === "stacks") {
    const level = Math.floor((y + viewport.scrollTop - row.top) / LEVEL_HEIGHT);
    const span = nearest(
      levelOf(viewport, tile.spans(track.id, "samples"), row.open ? level : -1),
      time,
      tolerance,
    );
    return span ? { track, layer: "samples", span, level: row.open ? level : 0 } : null;
  }
  for (const layer of ["spans", "unrecorded", "offCpu", "samples"]) {
    const spans = tile.spans(track.id, layer);
    const span = nearest(
      layer === "samples" ? levelOf(viewport, spans, -1) : spans,
      time,
      layer === "spans" ? tolerance : 0,
    );
    if (span) return { track, layer, span };
  }
  return null;
}

/**
 * @param {Tile} tile
 * @param {Viewport} viewport
 * @param {import("../types.js").Track} track
 * @param {import("../types.js").Match} match
 * @param {string} text
 * @returns {?Picked}
 */
export function pickMatch(tile, viewport, track, { layer, begin, end }, text) {
  const spans = tile.spans(track.id, layer);
  const same = spansBetween(spans, begin, end).find((it) => it.begin === begin && it.end === end);
  const span = same ?? nearest(spans, (begin + end) / 2, viewport.pixel);
  if (!span?.frame) return null;
  if (layer !== "samples") return { track, layer, span };
  const depth = stackOf(span.frame).findIndex((frame) => isNamed(frame, text));
  const level = Math.min(Math.max(depth, 0), MAX_LEVELS - 1);
  const joined = nearest(levelOf(viewport, spans, level), (begin + end) / 2, viewport.pixel);
  return { track, layer, span: joined ?? span, level };
}
