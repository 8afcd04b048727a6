// The flame graph of all ranks or some. A click zooms to a frame.
import { addressOf } from "../address.js";
import { colour, frameColour, onResize, prepare, writeName } from "../canvas.js";
import { div, el, hideTip, notes, showTip, swatch } from "../dom.js";
import { counted, duration, percent } from "../format.js";

/**
 * @typedef {{name: string, kind: string, self: number, total: number, parent: ?Path, children:
 *     Path[]}} Path
 */
/** @typedef {{path: Path, left: number, width: number, depth: number}} Box */

const LEVEL_HEIGHT = 19;
const MIN_WIDTH = 0.5;
const MAX_DEPTH = 400; /* a canvas cannot be much taller */

/** @param {import("../types.js").Flame} flame @param {number[]} groups */
function treeOf(flame, groups) {
  /** @type {Path} */
  const root = { name: "all", kind: "label", self: 0, total: 0, parent: null, children: [] };
  /** @type {Path[]} */
  const paths = [];
  for (const [parent, name, kind] of flame.paths) {
    const path = { name, kind, self: 0, total: 0, parent: paths[parent] ?? root, children: [] };
    path.parent.children.push(path);
    paths.push(path);
  }
  for (const times of groups.map((group) => flame.times[group])) {
    for (let at = 0; at < times.length; at += 2) paths[times[at]].self += times[at + 1];
  }
  for (const path of paths.reverse()) {
    path.total += path.self;
    if (path.parent) path.parent.total += path.total;
  }
  return root;
}

/** @param {Path} focus @param {number} room */
function boxesOf(focus, room) {
  /** @type {Box[]} */
  const boxes = [];
  for (let path = focus.parent; path; path = path.parent)
    boxes.unshift({ path, left: 0, width: room, depth: 0 });
  boxes.forEach((box, depth) => (box.depth = depth));
  const place = (
    /** @type {Path} */ path,
    /** @type {number} */ left,
    /** @type {number} */ depth,
  ) => {
    const width = (room * path.total) / focus.total;
    if (width < MIN_WIDTH || depth > MAX_DEPTH) return left + width;
    boxes.push({ path, left, width, depth });
    [...path.children]
      .sort((a, b) => b.total - a.total)
      .reduce((at, child) => place(child, at, depth + 1), left);
    return left + width;
  };
  place(focus, 0, boxes.length);
  return boxes;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Box[]} boxes
 * @param {number} room
 * @param {string} query
 */
function drawBoxes(canvas, boxes, room, query) {
  const levels = boxes.reduce((most, box) => Math.max(most, box.depth + 1), 0);
  const ctx = prepare(canvas, room, levels * LEVEL_HEIGHT);
  for (const { path, left, width, depth } of boxes) {
    const isFaded = !path.name.toLowerCase().includes(query);
    ctx.fillStyle = frameColour(path, isFaded);
    ctx.fillRect(left, depth * LEVEL_HEIGHT, Math.max(width - 1, MIN_WIDTH), LEVEL_HEIGHT - 1);
    ctx.fillStyle = colour("on-bar");
    const full = `${path.name}  ${duration(path.total)}`; /* a number is never cut short */
    const label = ctx.measureText(full).width <= width - 8 ? full : path.name;
    writeName(ctx, label, left + 4, (depth + 0.5) * LEVEL_HEIGHT, width - 8);
  }
}

/**
 * @param {import("../types.js").Flame} flame
 * @param {(first: number, last: number) => boolean} isChosen
 * @param {AbortSignal} signal
 */
export function flameChart(flame, isChosen, signal) {
  const groups = [...flame.groups.keys()].filter((group) => isChosen(...flame.groups[group]));
  const root = treeOf(flame, groups);
  if (!root.total) return notes(["No time was recorded for these ranks in this span."]);
  const canvas = el("canvas", { onmouseleave: hideTip });
  const box = div("chart", canvas);
  const search = el("input", { type: "search", placeholder: "Highlight by name" });
  const link = el("a");
  let focus = root;
  let boxes = boxesOf(root, 1);
  const draw = () => {
    boxes = boxesOf(focus, box.clientWidth);
    drawBoxes(canvas, boxes, box.clientWidth, search.value.trim().toLowerCase());
    link.href = addressOf("function", { name: focus.name });
    link.textContent = focus === root ? "" : "Callers and callees of the chosen frame";
  };
  const pathAt = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    boxes.find(({ left, width, depth }) => {
      return (
        depth === Math.floor(offsetY / LEVEL_HEIGHT) && offsetX >= left && offsetX <= left + width
      );
    })?.path;
  canvas.onmousemove = (event) => {
    const path = pathAt(event);
    canvas.style.cursor = path ? "pointer" : "";
    showTip(
      event,
      path
        ? [
            path.name,
            `total ${duration(path.total)}, ${percent(path.total / root.total)}`,
            `self ${duration(path.self)}`,
          ]
        : [],
    );
  };
  canvas.onclick = (event) => {
    focus = pathAt(event) ?? root;
    draw();
  };
  search.oninput = draw;
  onResize(box, draw, signal);
  const joined = flame.groups.find(([first, last]) => first !== last);
  const legend = [
    ["code", "code"],
    ["mpi", "MPI"],
    ["cuda", "CUDA call"],
    ["os", "OS call"],
    ["openmp", "OpenMP wait"],
    ["label", "off CPU or unknown"],
  ].filter(([kind]) => flame.paths.some((path) => path[2] === kind));
  return div(
    "",
    div("tools", search, ...legend.map(([kind, label]) => swatch(colour(kind), label)), link),
    box,
    notes([
      "Width is time, summed over the ranks. Click a frame to zoom, and the top one to go back.",
      ...(joined
        ? [
            `Ranks are chosen in whole groups, such as ${joined.join("–")}.`,
            "hprof-view can choose single ones.",
          ]
        : []),
      ...(flame.pathsLeftOut
        ? [`${counted(flame.pathsLeftOut, "small path")} count for their callers.`]
        : []),
    ]),
  );
}
