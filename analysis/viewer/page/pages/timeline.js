// The page around the timeline: its tools, legend and notes.
import { addressOf } from "../address.js";
import { colour, onResize } from "../canvas.js";
import { button, div, el, fill, messageOf, swatch } from "../dom.js";
import { count, counted, duration, instant } from "../format.js";
import { listen } from "../timeline/input.js";
import { ROW_HEIGHT, groupBy } from "../timeline/rows.js";
import { Timeline } from "../timeline/timeline.js";

/** @typedef {import("../types.js").Context} Context */

const THINNEST_ROW = 4;
const THINNEST_FITTED_ROW = 6;
const SCROLLED_ROW = 11; /* if not all ranks fit anyway, each gets its label */
const POLL_MS = 250;
const HELP = "W S zoom · A D pan · Ctrl+wheel zoom · Shift+drag select time · F fit · 0 all";

/** @type {Record<string, string>} */
const KINDS = {
  mpi: "MPI",
  cuda: "CUDA call",
  os: "OS call",
  openmp: "OpenMP wait",
  gpu: "kernel",
  region: "region",
  hprof: "hprof",
};

/**
 * What the user had on the screen when they left, by source.
 * @type {WeakMap<object, {from: number, to: number, folds: Map<string, boolean>}>}
 */
const savedViewports = new WeakMap();

/** @param {Set<string>} kinds */
function legendOf(kinds) {
  return [
    swatch(colour("code"), "compute"),
    swatch(colour("idle"), "off CPU"),
    ...Object.keys(KINDS)
      .filter((kind) => kinds.has(kind))
      .map((kind) => swatch(colour(kind), KINDS[kind])),
    kinds.has("gpu") && swatch(colour("copy"), "copy"),
  ];
}

/**
 * Why some rows stop short.
 * @param {import("../types.js").Layout} layout
 */
function endingsOf({ ranks }) {
  const ended = ranks.filter((rank) => rank.ended);
  const parts = [...groupBy(ended, (rank) => rank.ended)].map(([how, members]) => {
    const who = members.length === 1 ? `rank ${members[0].rank}` : counted(members.length, "rank");
    return `${who}: ${how}`;
  });
  return parts.length > 0 && `Did not exit: ${parts.join("; ")}.`;
}

/** @param {Timeline} timeline */
function statusOf({ rows, tile, context, hidesMessages, errorText }) {
  const { layout } = rows;
  const isCoarse = !context.source.live && tile !== null && tile.raw.pixel > 0;
  const totals = layout.ranks.filter((rank) => rank.totalsSince !== undefined).length;
  return [
    errorText,
    endingsOf(layout),
    isCoarse &&
      `Coarse: ${count(layout.events)} events are summed to ${duration(tile.raw.pixel)} or more. ` +
        "hprof-view shows them all.",
    layout.tracksLeftOut && `${counted(layout.tracksLeftOut, "row")} did not fit in this file.`,
    layout.indexing && "Still reading regions, GPU work and counters…",
    totals && `${counted(totals, "rank")} kept only totals for some time, which is blank here.`,
    tile?.raw.estimatesWaits && "Waits are averaged at this scale.",
    tile?.raw.damaged && "Some events are damaged, and left blank.",
    ...layout.notes,
    hidesMessages && "Zoom in, or click a call, to see messages.",
    !hidesMessages &&
      tile?.raw.lacksOutgoingMessages &&
      "Some messages to ranks off the screen are not drawn.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {Timeline} timeline */
function searchTools(timeline) {
  const outcome = el("span", { className: "dim" });
  const find = async (/** @type {boolean} */ backward) => {
    outcome.textContent = "Searching…";
    outcome.textContent = await timeline
      .find(backward)
      .then((found) => (found ? "" : "No such event"), messageOf);
  };
  timeline.search.oninput = () => {
    timeline.match = null;
    outcome.textContent = "";
    timeline.update();
  };
  timeline.search.onkeydown = (event) => {
    if (event.key === "Enter") find(event.shiftKey);
    if (event.key === "Escape") timeline.search.blur();
  };
  return [
    timeline.search,
    button("‹", "Previous (Shift+Enter)", () => find(true)),
    button("›", "Next (Enter)", () => find(false)),
    outcome,
  ];
}

/** @param {Timeline} timeline @param {string} key @param {HTMLElement | string} label */
function switchOf(timeline, key, label) {
  const box = el("input", { type: "checkbox", checked: true });
  box.onchange = () => {
    timeline.shown[key] = box.checked;
    timeline.update();
  };
  return el("label", {}, box, label);
}

/** @param {Timeline} timeline */
function rangeTools(timeline) {
  if (!timeline.range) return [];
  const [from, to] = timeline.range;
  const step = (to - from) / 1000;
  const seconds = (/** @type {number} */ ns) => (ns / 1e9).toFixed(9);
  const profile = timeline.context.source.live
    ? el(
        "a",
        { className: "primary", href: addressOf("view/flat", { from, to }) },
        "Profile of this range",
      )
    : el("code", {}, `hprof-report flat --from ${seconds(from)} --to ${seconds(to)}`);
  return [
    el("b", {}, duration(to - from)),
    `from ${instant(from, step)} to ${instant(to, step)}`,
    button("Zoom", "Zoom to this range", () => timeline.show(from, to)),
    profile,
    button("×", "Clear (Esc)", () => timeline.setRange(null)),
  ];
}

/** @param {Timeline} timeline */
function heightSlider(timeline) {
  const slider = el("input", { type: "range", min: String(THINNEST_ROW), max: String(ROW_HEIGHT) });
  slider.oninput = () => {
    timeline.rows.rankHeight = Number(slider.value);
    timeline.rows.build();
    timeline.update();
  };
  return slider;
}

/**
 * Adds the tracks that hprof-view indexes in the background, once they are ready.
 * @param {Timeline} timeline
 */
async function awaitIndexedTracks(timeline) {
  const { source, signal } = timeline.context;
  while (timeline.rows.layout.indexing && !signal.aborted) {
    if (await source.isIndexing()) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      continue;
    }
    timeline.rows.replaceLayout(Object.assign(timeline.context.layout, await source.layout()));
    timeline.viewport.end = Math.max(timeline.viewport.end, timeline.rows.layout.end);
    timeline.rows.build();
    timeline.update();
  }
}

/**
 * Goes where the address says.
 * @param {Timeline} timeline
 * @param {HTMLInputElement} slider
 */
function begin(timeline, slider) {
  const {
    viewport,
    rows,
    context: { params, source },
  } = timeline;
  const fitting = Math.floor(
    (timeline.scroller.clientHeight - ROW_HEIGHT) / rows.chosenRanks().length,
  );
  rows.rankHeight = fitting < THINNEST_FITTED_ROW ? SCROLLED_ROW : Math.min(fitting, ROW_HEIGHT);
  slider.value = String(rows.rankHeight);
  const place = savedViewports.get(source);
  if (place) rows.folds = place.folds;
  if (place && !params.rank && !params.search) viewport.show(place.from, place.to);
  const [from, to] = [Number(params.begin), Number(params.end)];
  if (Number.isFinite(to - from)) viewport.show(from, to);
  if (params.from && params.to) timeline.setRange([Number(params.from), Number(params.to)]);
  timeline.search.value = params.search ?? "";
  rows.build();
  const main = rows.byRank.get(Number(params.rank ?? -1))?.find((track) => track.main);
  if (main) {
    rows.reveal(main, true);
    timeline.scrollTo(main.id);
  }
}

/** @param {Context} context */
export async function timelinePage(context) {
  const timeline = new Timeline(context);
  const { source, signal } = context;
  const [legend, status, range] = [div("legend"), div("status"), div("range")];
  const slider = heightSlider(timeline);
  /** @type {Set<string>} */
  const kinds = new Set();
  timeline.onRange = () => fill(range, ...rangeTools(timeline).map((part) => el("span", {}, part)));
  timeline.onDraw = () => {
    for (const [, , kind] of timeline.tile?.raw.functions ?? []) kinds.add(kind);
    fill(legend, ...legendOf(kinds));
    status.textContent = status.title = statusOf(timeline);
    savedViewports.set(source, {
      from: timeline.viewport.from,
      to: timeline.viewport.to,
      folds: timeline.rows.folds,
    });
  };
  let begun = false;
  onResize(
    timeline.scroller,
    () => {
      if (!begun) begin(timeline, slider);
      begun = true;
      timeline.update();
    },
    signal,
  );
  listen(timeline, signal);
  const showError = (/** @type {unknown} */ error) => (status.textContent = messageOf(error));
  source.parts({ names: "chart-heat" }, signal).then((parts) => {
    timeline.heat = parts["chart-heat"];
    if (begun) timeline.update();
  }, showError);
  awaitIndexedTracks(timeline).catch(showError);
  const tools = div(
    "tools",
    ...searchTools(timeline),
    div("grow"),
    switchOf(timeline, "waits", swatch(colour("wait"), "waiting", "striped")),
    switchOf(timeline, "path", swatch(colour("path"), "critical path", "bar")),
    switchOf(timeline, "arrows", "messages and launches"),
    el("label", {}, "row height", slider),
  );
  return div(
    "timeline",
    tools,
    timeline.ruler,
    timeline.scroller,
    range,
    timeline.details,
    status,
    div("foot", legend, div("grow"), el("span", { className: "dim" }, HELP)),
  );
}
