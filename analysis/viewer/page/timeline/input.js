// The mouse and the keyboard on the timeline.
import { hideTip, showTip } from "../dom.js";
import { tipOf } from "./details.js";
import { OVERVIEW_HEIGHT } from "./ruler.js";
import { LABEL_WIDTH } from "./viewport.js";

/** @typedef {import("./timeline.js").Timeline} Timeline */

const DRAG_PIXELS = 4; /* less is a click */
const KEY_ZOOM = 1.4;
const KEY_PAN = 0.12; /* of the screen */
const WHEEL_ZOOM = 0.004; /* for each pixel that the wheel would scroll */
const LINE_PIXELS = 16;

/**
 * @param {HTMLElement} element
 * @param {PointerEvent} down
 * @param {(move: PointerEvent) => void} drag
 * @param {(dragged: boolean) => void} drop
 */
function follow(element, down, drag, drop) {
  let dragged = false;
  element.setPointerCapture(down.pointerId);
  element.onpointermove = (move) => {
    dragged =
      dragged || Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) > DRAG_PIXELS;
    if (dragged) drag(move);
  };
  element.onpointerup = element.onpointercancel = () => {
    element.onpointermove = element.onpointerup = element.onpointercancel = null;
    drop(dragged);
  };
}

/** @param {Timeline} timeline @param {HTMLElement} element @param {PointerEvent} down */
function chooseRange(timeline, element, down) {
  const { viewport } = timeline;
  const timeAt = (/** @type {number} */ x) =>
    Math.round(Math.min(Math.max(viewport.time(x), viewport.from), viewport.to));
  const start = timeAt(down.offsetX);
  const drag = (/** @type {PointerEvent} */ move) => {
    timeline.setRange([start, timeAt(move.offsetX)].sort((a, b) => a - b));
  };
  follow(element, down, drag, (dragged) => dragged || timeline.setRange(null));
}

/** @param {Timeline} timeline @param {PointerEvent} down */
function pressRuler(timeline, down) {
  const { viewport, ruler } = timeline;
  if (down.button !== 0 || down.offsetX < LABEL_WIDTH) return;
  if (down.offsetY > OVERVIEW_HEIGHT) return chooseRange(timeline, ruler, down);
  const timeAt = (/** @type {number} */ x) => ((x - LABEL_WIDTH) / viewport.width) * viewport.end;
  const start = timeAt(down.offsetX);
  const drag = (/** @type {PointerEvent} */ move) => {
    timeline.show(Math.min(start, timeAt(move.offsetX)), Math.max(start, timeAt(move.offsetX)));
  };
  follow(
    ruler,
    down,
    drag,
    (dragged) => dragged || timeline.show(start - viewport.extent / 2, start + viewport.extent / 2),
  );
}

/** @param {Timeline} timeline @param {PointerEvent} down */
function pressRows(timeline, down) {
  const { viewport, canvas, scroller } = timeline;
  if (down.button !== 0) return;
  hideTip();
  if (down.shiftKey) return chooseRange(timeline, canvas, down);
  const [x, y, from, top] = [down.offsetX, down.offsetY, viewport.from, scroller.scrollTop];
  const drag = (/** @type {PointerEvent} */ move) => {
    const moved = from - (move.clientX - down.clientX) * viewport.pixel;
    scroller.scrollTop = top - (move.clientY - down.clientY);
    timeline.show(moved, moved + viewport.extent);
  };
  follow(canvas, down, drag, (dragged) => {
    if (dragged) return;
    if (x < LABEL_WIDTH) timeline.toggle(y);
    else timeline.select(timeline.pick(x, y));
  });
}

/** @param {Timeline} timeline @param {WheelEvent} event */
function turnWheel(timeline, event) {
  const { viewport } = timeline;
  const [dx, dy] = [event.deltaX, event.deltaY].map(
    (delta) => delta * (event.deltaMode ? LINE_PIXELS : 1),
  );
  const cannotScroll =
    timeline.rows.height <= viewport.height || event.currentTarget === timeline.ruler;
  if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) viewport.pan(dx || dy);
  else if (event.ctrlKey || event.metaKey || cannotScroll)
    viewport.zoom(Math.exp(dy * WHEEL_ZOOM), viewport.time(Math.max(event.offsetX, LABEL_WIDTH)));
  else return;
  event.preventDefault();
  hideTip();
  timeline.update();
}

/** @param {Timeline} timeline @param {KeyboardEvent} event @param {?number} pointerX */
function pressKey(timeline, event, pointerX) {
  const { viewport } = timeline;
  const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const anchor = viewport.time(pointerX ?? LABEL_WIDTH + viewport.width / 2);
  /** @type {Record<string, () => void>} */
  const actions = {
    w: () => viewport.zoom(1 / KEY_ZOOM, anchor),
    s: () => viewport.zoom(KEY_ZOOM, anchor),
    a: () => viewport.pan(-KEY_PAN * viewport.width),
    d: () => viewport.pan(KEY_PAN * viewport.width),
    f: () => timeline.fitSelection(),
    0: () => viewport.show(0, viewport.end),
    "/": () => timeline.search.focus(),
    escape: () => {
      timeline.select(null);
      timeline.setRange(null);
    },
  };
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  hideTip();
  action();
  timeline.update();
}

/** @param {Timeline} timeline @param {AbortSignal} signal */
export function listen(timeline, signal) {
  const { canvas, ruler } = timeline;
  /** @type {?number} */
  let pointerX = null;
  canvas.onpointerdown = (event) => pressRows(timeline, event);
  ruler.onpointerdown = (event) => pressRuler(timeline, event);
  canvas.ondblclick = (event) => event.offsetX > LABEL_WIDTH && timeline.fitSelection();
  canvas.onmousemove = (event) => {
    pointerX = event.offsetX < LABEL_WIDTH ? null : event.offsetX;
    const picked =
      pointerX === null || event.buttons ? null : timeline.pick(pointerX, event.offsetY);
    canvas.style.cursor = picked || pointerX === null ? "pointer" : "grab";
    showTip(event, picked && timeline.tile ? tipOf(timeline.tile, timeline.rows, picked) : []);
  };
  canvas.onmouseleave = () => {
    pointerX = null;
    hideTip();
  };
  for (const element of [canvas, ruler]) {
    element.addEventListener("wheel", (event) => turnWheel(timeline, event), { passive: false });
  }
  document.addEventListener("keydown", (event) => pressKey(timeline, event, pointerX), { signal });
}
