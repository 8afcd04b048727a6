// Colours and text on canvases. The colours are the style sheet's, which follow the theme.

export const FONT = "11px system-ui, sans-serif";

/** @type {Map<string, string>} */
const colours = new Map();

/** @typedef {{kind: string, name: string}} Named */

/** @type {WeakMap<Named, string[]>} */
let frameColours = new WeakMap();

/** @param {string} name As in style.css, without the dashes. */
export function colour(name) {
  let value = colours.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    colours.set(name, value);
  }
  return value;
}

export function forgetColours() {
  colours.clear();
  frameColours = new WeakMap();
}

/** @param {string} first @param {string} second @param {number} share Of the second. */
function mix(first, second, share) {
  const channels = [1, 3, 5].map((at) => {
    const [a, b] = [first, second].map((hex) => parseInt(hex.slice(at, at + 2), 16));
    return Math.round(a + (b - a) * share);
  });
  return `#${channels.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

const SHADES = 4;
const SHADE_STEP = 0.06;
const FADED = 0.75;

/**
 * Each kind of frame has a hue, and each name a shade of it.
 * @param {Named} frame
 * @param {boolean} [isFaded]
 */
export function frameColour(frame, isFaded = false) {
  let known = frameColours.get(frame);
  if (!known) {
    const { kind, name } = frame;
    const base = colour(kind === "gpu" && name.startsWith("[") ? "copy" : kind) || colour("label");
    let hash = 0;
    for (const character of name.slice(0, 64)) hash = (hash * 31 + character.charCodeAt(0)) % 8191;
    known = [(hash % SHADES) * SHADE_STEP, FADED].map((share) => mix(base, colour("page"), share));
    frameColours.set(frame, known);
  }
  return known[Number(isFaded)];
}

/** @param {string} name As for `colour`. */
export function fadedColour(name) {
  return mix(colour(name), colour("page"), FADED);
}

const RAMP_STOPS = 4;

/**
 * The colour for a share, on a scale whose lightness changes steadily.
 * @param {number} share From 0 to 1.
 */
export function ramp(share) {
  const at = Math.min(Math.max(share, 0), 1) * (RAMP_STOPS - 1);
  const stop = Math.min(Math.floor(at), RAMP_STOPS - 2);
  return mix(colour(`ramp${stop}`), colour(`ramp${stop + 1}`), at - stop);
}

/**
 * Sizes and clears a canvas.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepare(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  ctx.scale(devicePixelRatio, devicePixelRatio);
  ctx.font = FONT;
  ctx.textBaseline = "middle";
  return ctx;
}

const NARROWEST_CHARACTER = 3;
const MIN_CHARACTERS = 4;
const QUALIFIER = /^\w+::/;

/**
 * Writes as much of a text as fits.
 * @param {CanvasRenderingContext2D} ctx
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function writeWithin(ctx, text, x, y, room) {
  let length = Math.min(text.length, Math.floor(room / NARROWEST_CHARACTER));
  while (length >= Math.min(text.length, MIN_CHARACTERS) && length > 0) {
    const shown = length < text.length ? `${text.slice(0, length)}…` : text;
    const width = ctx.measureText(shown).width;
    if (width <= room) return ctx.fillText(shown, x, y);
    length = Math.min(length - 1, Math.floor((length * room) / width));
  }
}

/**
 * As writeWithin, but a C++ name loses its namespaces before its end.
 * @param {CanvasRenderingContext2D} ctx
 * @param {string} name
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function writeName(ctx, name, x, y, room) {
  while (QUALIFIER.test(name) && ctx.measureText(name).width > room)
    name = name.replace(QUALIFIER, "");
  writeWithin(ctx, name, x, y, room);
}

/**
 * Calls `draw` once the element has a size, and when that changes.
 * @param {Element} element
 * @param {() => void} draw
 * @param {AbortSignal} signal
 */
export function onResize(element, draw, signal) {
  const observer = new ResizeObserver(() => requestAnimationFrame(() => signal.aborted || draw()));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}
