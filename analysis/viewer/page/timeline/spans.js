// Draws one layer of a row. Where events are narrower than a pixel, a column's height is the share
// of the time that they cover, and its colour that of the longest.
import { colour, frameColour, writeName } from "../canvas.js";
import { firstEndingAfter, isNamed, spansBetween, stackOf } from "./tile.js";
import { LABEL_WIDTH } from "./viewport.js";

/** @typedef {import("./tile.js").Span} Span */
/** @typedef {import("./tile.js").Frame} Frame */
/**
 * Where spans are drawn.
 * @typedef {object} Surface
 * @property {import("./raster.js").Raster} raster
 * @property {import("./viewport.js").Viewport} viewport
 * @property {string} query The search text, in lower case. Other names are faded.
 */
/** @typedef {{spans: Span[], top: number, height: number}} Band */

const NARROW = 1.5;
const NAMED_WIDTH = 30;
const NAMED_HEIGHT = 12;
const FRAMED_WIDTH = 5;
const STRIPED_WIDTH = 12;
const MIN_SHARE = 1 / 8; /* so that a short event alone in its pixel shows */
const PADDING = 3;
export const MAX_LEVELS = 24;

/** @param {Surface} surface @param {?Frame} frame */
function colourOf({ query }, frame) {
  if (!frame) return colour("label");
  return frameColour(frame, query !== "" && !isNamed(frame, query));
}

/** @param {Span} span */
export function shareOf(span) {
  return span.value < 0 ? -span.value / 100 : 1;
}

/**
 * @typedef {object} Style
 * @property {string} [fill] In place of each frame's colour.
 * @property {string} [stripes] The colour of stripes on wide events, which mark a wait also for
 *     those who cannot tell the colours apart.
 * @property {boolean} [solid] Events narrower than a pixel get the full height.
 */

/**
 * @param {Surface} surface
 * @param {Span} span
 * @param {number} top
 * @param {number} height
 * @param {Style} style
 */
function drawEvent(surface, span, top, height, style) {
  const { raster, viewport } = surface;
  const left = viewport.nearX(span.begin);
  const width = viewport.nearX(span.end) - left;
  raster.fillStyle = style.fill ?? colourOf(surface, span.frame);
  raster.fillRect(left, top, width, height);
  if (style.stripes && width > STRIPED_WIDTH) {
    raster.fillStyle = style.stripes;
    raster.stripeRect(left, top, width, height);
  }
  if (!style.fill && width > FRAMED_WIDTH) {
    const edge = 1 / raster.scale;
    raster.fillStyle = span.frame ? frameColour(span.frame, true) : colour("page");
    raster.fillRect(left + width - edge, top, edge, height);
  }
}

/**
 * Writes the names of the events that are wide enough. Call it after the raster is shown.
 * @param {CanvasRenderingContext2D} ctx
 * @param {import("./viewport.js").Viewport} viewport
 * @param {Band} band
 */
export function drawNames(ctx, viewport, { spans, top, height }) {
  if (height < NAMED_HEIGHT) return;
  ctx.fillStyle = colour("on-bar");
  for (const span of spansBetween(spans, viewport.from, viewport.to)) {
    const left = Math.max(viewport.x(span.begin), LABEL_WIDTH);
    const right = viewport.nearX(span.end);
    if (!span.frame || shareOf(span) < 1 || right - left <= NAMED_WIDTH) continue;
    const room = right - left - 2 * PADDING;
    writeName(ctx, span.frame.name, left + PADDING, top + height / 2 + 0.5, room);
  }
}

/**
 * @param {Surface} surface
 * @param {Span[]} spans
 * @param {number} top
 * @param {number} height
 * @param {Style} [style]
 */
export function drawSpans(surface, spans, top, height, style = {}) {
  const { raster, viewport } = surface;
  const { from, to, pixel } = viewport;
  /** @param {number} x @param {number} width @param {number} shown @param {?Frame} frame */
  const drawBar = (x, width, shown, frame) => {
    const rise = Math.max(shown, 1);
    raster.fillStyle = style.fill ?? colourOf(surface, frame);
    raster.fillRect(x, top + height - rise, width, rise);
  };
  let [column, covered, longest] = [-1, 0, -1];
  let frame = /** @type {?Frame} */ (null);
  const finishColumn = () => {
    if (longest < 0) return;
    const share = style.solid ? 1 : Math.min(Math.max(covered, MIN_SHARE), 1);
    drawBar(LABEL_WIDTH + column, 1, height * share, frame);
    longest = -1;
  };
  for (let i = firstEndingAfter(spans, from); i < spans.length && spans[i].begin <= to; i++) {
    const span = spans[i];
    const left = (span.begin - from) / pixel;
    const right = (span.end - from) / pixel;
    if (right - left >= NARROW && span.value < 0) {
      const x = viewport.nearX(span.begin);
      drawBar(x, viewport.nearX(span.end) - x, height * shareOf(span), span.frame);
      continue;
    }
    if (right - left >= NARROW) {
      drawEvent(surface, span, top, height, style);
      continue;
    }
    for (let at = Math.floor(left); at <= right; at++) {
      if (at !== column) {
        finishColumn();
        column = at;
        covered = 0;
      }
      const part = (Math.min(right, at + 1) - Math.max(left, at)) * shareOf(span);
      covered += part;
      if (part <= longest) continue;
      longest = part;
      frame = span.frame;
    }
  }
  finishColumn();
}

/** @param {Frame} frame @param {number} level Below 0: the innermost. */
function frameAt(frame, level) {
  const stack = stackOf(frame);
  return level < 0 || (level === MAX_LEVELS - 1 && stack.length > level) ? frame : stack[level];
}

/** @param {?Frame} a @param {?Frame} b */
function isSamePath(a, b) {
  for (; a && b && a !== b; [a, b] = [a.parent, b.parent]) {
    if (a.name !== b.name) return false;
  }
  return a === b;
}

/**
 * One level of the stacks on the screen, with neighbouring samples of a function joined.
 * @param {import("./viewport.js").Viewport} viewport
 * @param {Span[]} samples
 * @param {number} level
 */
export function levelOf(viewport, samples, level) {
  /** @type {Span[]} */
  const joined = [];
  for (const { begin, end, frame: leaf } of spansBetween(samples, viewport.from, viewport.to)) {
    const frame = leaf && frameAt(leaf, level);
    const last = joined[joined.length - 1];
    if (frame && last && begin - last.end <= viewport.pixel && isSamePath(last.frame, frame)) {
      last.end = last.latestEnd = Math.max(end, last.end);
    } else if (frame) {
      joined.push({
        begin,
        end,
        latestEnd: Math.max(end, last?.latestEnd ?? end),
        frame,
        value: 0,
      });
    }
  }
  return joined;
}

/**
 * @param {Surface} surface
 * @param {Span[]} spans
 * @param {number} top
 * @param {number} height
 * @param {number} peak
 */
export function drawValues({ raster, viewport }, spans, top, height, peak) {
  for (const { begin, end, value } of spansBetween(spans, viewport.from, viewport.to)) {
    const left = Math.round(viewport.nearX(begin));
    const width = Math.max(Math.round(viewport.nearX(end)) - left, 1);
    const shown = peak > 0 ? (height * value) / peak : 0;
    raster.fillStyle = colour("area");
    raster.fillRect(left, top + height - shown, width, shown);
    raster.fillStyle = colour("accent");
    raster.fillRect(left, top + height - shown - 1, width, 1);
  }
}
