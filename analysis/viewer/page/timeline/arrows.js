// Arrows: from a send to its receive, and from a launch to its kernel or copy.
import { colour } from "../canvas.js";
import { spansBetween } from "./tile.js";

/** @typedef {import("./draw.js").DrawState} DrawState */
/** @typedef {import("./pick.js").Picked} Picked */
/** @typedef {{begin: number, end: number, from: number, to: number}} Arrow Times and tracks. */

/* More arrows than these would hide the rows. */
const MAX_MESSAGES = 300;
const MAX_LAUNCHES = 80;
const FEW_ARROWS = 32; /* so few are drawn however close together they lie */
const PIXELS_PER_ARROW = 4;
const ARROWHEAD_PIXELS = 6;
const ROUNDING_NS = 2;

/**
 * Whether these arrows would hide the part of the rows where they lie.
 * @param {import("./viewport.js").Viewport} viewport
 * @param {Arrow[]} arrows
 */
function isTooDense(viewport, arrows) {
  if (arrows.length > MAX_MESSAGES) return true;
  const left = viewport.nearX(Math.min(...arrows.map((arrow) => arrow.begin)));
  const right = viewport.nearX(Math.max(...arrows.map((arrow) => arrow.end)));
  return arrows.length > Math.max(FEW_ARROWS, (right - left) / PIXELS_PER_ARROW);
}

/** @param {DrawState} state @param {number} id */
function yOf({ rows, viewport }, id) {
  const tracks = rows.byRank.get(rows.tracks.get(id)?.rank ?? -1) ?? [];
  const row =
    rows.byTrack.get(id) ?? rows.byTrack.get(tracks.find((track) => track.main)?.id ?? -1);
  return row ? row.top + row.height / 2 - viewport.scrollTop : null;
}

/** @param {DrawState} state @param {Arrow} arrow */
function drawArrow(state, arrow) {
  const { ctx, viewport } = state;
  const [y0, y1] = [yOf(state, arrow.from), yOf(state, arrow.to)];
  if (y0 === null || y1 === null) return;
  /* Canvases misdraw lines that end very far away. */
  const [from, to] = [
    Math.max(arrow.begin, viewport.from - viewport.extent),
    Math.min(arrow.end, viewport.to + viewport.extent),
  ];
  const yAt = (/** @type {number} */ time) =>
    y0 + ((y1 - y0) * (time - arrow.begin)) / (arrow.end - arrow.begin);
  const start = [viewport.x(from), from === arrow.begin ? y0 : yAt(from)];
  const [x, y] = [viewport.x(to), to === arrow.end ? y1 : yAt(to)];
  const angle = Math.atan2(y - start[1], x - start[0]);
  ctx.beginPath();
  ctx.moveTo(start[0], start[1]);
  ctx.lineTo(x, y);
  ctx.stroke();
  ctx.beginPath();
  ctx.moveTo(x, y);
  for (const turn of [-0.4, 0.4])
    ctx.lineTo(
      x - ARROWHEAD_PIXELS * Math.cos(angle + turn),
      y - ARROWHEAD_PIXELS * Math.sin(angle + turn),
    );
  ctx.fill();
}

/**
 * The thread with a call that begins then, or else the main one.
 * @param {DrawState} state
 * @param {number} rank
 * @param {number} time
 */
function launcherOf({ rows, tile }, rank, time) {
  const threads = (rows.byRank.get(rank) ?? []).filter((track) => track.kind === "thread");
  const found = threads.find((track) => {
    const calls = spansBetween(tile?.spans(track.id, "spans") ?? [], time, time + ROUNDING_NS);
    return calls.some((call) => Math.abs(call.begin - time) <= ROUNDING_NS);
  });
  return (found ?? threads.find((track) => track.main))?.id ?? -1;
}

/**
 * The arrows from launches to the GPU work on the screen. None if there are too many.
 * @param {DrawState} state
 * @param {(launched: number, span: import("./tile.js").Span, track:
 *     import("../types.js").Track) => boolean} isWanted
 */
function launchesOf(state, isWanted) {
  const { rows, tile, viewport } = state;
  /** @type {Arrow[]} */
  const arrows = [];
  for (const { track } of rows.between(viewport.scrollTop, viewport.scrollTop + viewport.height)) {
    if (!tile || track?.kind !== "stream") continue;
    for (const span of spansBetween(tile.spans(track.id, "spans"), viewport.from, viewport.to)) {
      if (span.launched === undefined || !isWanted(span.launched, span, track)) continue;
      if (arrows.length === MAX_LAUNCHES) return [];
      const from = launcherOf(state, track.rank, span.launched);
      arrows.push({ begin: span.launched, end: span.begin, from, to: track.id });
    }
  }
  return arrows;
}

/**
 * The messages that a call sent or received.
 * @param {import("./tile.js").Tile} tile
 * @param {Picked} picked
 */
export function messagesOf(tile, { track, span, layer }) {
  if (layer !== "spans") return [];
  return tile.messages.filter((message) => {
    const sends = message.from === track.id && Math.abs(message.begin - span.begin) <= ROUNDING_NS;
    return sends || (message.to === track.id && Math.abs(message.end - span.end) <= ROUNDING_NS);
  });
}

/** @param {DrawState} state @param {import("./tile.js").Tile} tile */
function visibleMessages({ rows, viewport }, tile) {
  const onScreen = rows.between(viewport.scrollTop, viewport.scrollTop + viewport.height);
  const ranks = new Set(onScreen.map((row) => row.track?.rank));
  const isShown = (/** @type {number} */ id) => ranks.has(rows.tracks.get(id)?.rank ?? -1);
  return tile.messages.filter((message) => {
    return (
      message.end >= viewport.from &&
      message.begin <= viewport.to &&
      (isShown(message.from) || isShown(message.to))
    );
  });
}

/**
 * Returns whether messages were left out, being too many.
 * @param {DrawState} state
 * @param {?Picked} picked
 */
export function drawArrows(state, picked) {
  const { ctx, tile, shown } = state;
  if (!tile) return false;
  const messages = shown.arrows ? visibleMessages(state, tile) : [];
  const tooMany =
    shown.arrows && (tile.raw.tooManyMessages || isTooDense(state.viewport, messages));
  ctx.strokeStyle = ctx.fillStyle = colour("arrow");
  ctx.lineWidth = 0.8;
  for (const arrow of tooMany ? [] : messages) drawArrow(state, arrow);
  ctx.setLineDash([3, 2]);
  const all = shown.arrows ? launchesOf(state, () => true) : [];
  for (const arrow of isTooDense(state.viewport, all) ? [] : all) drawArrow(state, arrow);
  ctx.setLineDash([]);
  if (!picked) return tooMany;
  const launches = launchesOf(state, (launched, span, track) => {
    if (track.id === picked.track.id) return span.begin === picked.span.begin;
    return (
      track.rank === picked.track.rank && Math.abs(launched - picked.span.begin) <= ROUNDING_NS
    );
  });
  ctx.strokeStyle = ctx.fillStyle = colour("text");
  ctx.lineWidth = 1.8;
  for (const arrow of [...messagesOf(tile, picked), ...launches]) drawArrow(state, arrow);
  return tooMany;
}
