// The description of an event: briefly under the pointer, and in full in the details pane.
import { addressOf } from "../address.js";
import { div, el } from "../dom.js";
import { bytes, count, duration, instant, measure } from "../format.js";
import { functionLink } from "../table.js";
import { messagesOf } from "./arrows.js";
import { trackName } from "./rows.js";
import { shareOf } from "./spans.js";
import { spansBetween, stackOf } from "./tile.js";

/** @typedef {import("./pick.js").Picked} Picked */
/** @typedef {import("./tile.js").Tile} Tile */
/** @typedef {import("./rows.js").Rows} Rows */

const MAX_LISTED = 8;

/** @type {Record<string, string>} */
const REMARKS = {
  unfinished: "It had not ended when its rank was last recorded.",
  no_beginning: "It began before the recording did.",
  mark: "A mark, which takes no time.",
  shifted: "CUPTI put it before its launch, so it was moved to begin there.",
};

/** @param {Picked} picked */
function isOfValueTrack({ track }) {
  return track.kind === "level" || track.kind === "rate";
}

/** @param {Picked} picked */
function titleOf(picked) {
  const { track, layer, span } = picked;
  if (isOfValueTrack(picked)) return `${track.name}: ${measure(span.value, track.unit ?? "")}`;
  if (layer === "unrecorded") return "Not recorded";
  const name = span.frame?.name ?? "?";
  return span.value < 0 && layer === "spans" ? `Several events; the longest is ${name}` : name;
}

/** @param {Picked} picked */
function remarksOf(picked) {
  const { layer, span } = picked;
  if (isOfValueTrack(picked)) return [];
  if (layer === "samples") return ["From samples, so its edges are approximate."];
  if (layer === "offCpu") return ["Its length was measured; its place between two calls was not."];
  if (span.value < 0) return [`They cover about ${Math.round(100 * shareOf(span))}% of this time.`];
  return Object.keys(span.details ?? {})
    .filter((key) => key in REMARKS)
    .map((key) => REMARKS[key]);
}

/** @param {Tile} tile @param {Rows} rows @param {Picked} picked */
function waitsOf(tile, rows, { track, layer, span }) {
  if (layer !== "spans" || span.value < 0) return [];
  const waits = spansBetween(tile.spans(track.id, "waits"), span.begin + 1, span.end - 1);
  return waits
    .filter((wait) => wait.value >= 0)
    .slice(0, MAX_LISTED)
    .map((wait) => {
      const rank = rows.tracks.get(wait.details?.cause)?.rank;
      const cause = rank === undefined ? "" : ` for rank ${rank}`;
      return `${duration(wait.end - wait.begin)}${cause} (${wait.details?.pattern})`;
    });
}

/** @param {number} value */
function exactBytes(value) {
  return value < 1024 ? bytes(value) : `${count(value)} B (${bytes(value)})`;
}

/** @param {Record<string, any>} operation */
function operationText({ op, peer, root, tag, calls, sent, received, object, size }) {
  const parts = [
    peer !== undefined && (typeof peer === "number" ? `rank ${peer}` : peer),
    root !== undefined && `root ${root}`,
    tag !== undefined && `tag ${tag}`,
    calls !== undefined && `${count(calls)} calls, drawn end to end`,
    sent !== undefined && `sent ${exactBytes(sent)}`,
    received !== undefined && `received ${exactBytes(received)}`,
    object && `on ${object} (size ${size})`,
  ];
  return [op ?? "uses", parts.filter(Boolean).join(", ")];
}

/** @param {Picked} picked @returns {string[][]} */
function argumentsOf(picked) {
  /** @type {Record<string, any>} */
  const details = (!isOfValueTrack(picked) && picked.span.details) || {};
  const { operations = [], ...rest } = details;
  const entries = Object.entries(rest).filter(
    ([key, value]) => !(key in REMARKS) && value !== null,
  );
  return [
    ...operations.map(operationText),
    ...entries.map(([key, value]) => [
      key.replace(/_/g, " "),
      key.includes("bytes") ? exactBytes(value) : String(value),
    ]),
  ];
}

/** @param {Tile} tile @param {Rows} rows @param {Picked} picked */
export function tipOf(tile, rows, picked) {
  const { track, span } = picked;
  const waits = waitsOf(tile, rows, picked).map((wait) => `waited ${wait}`);
  const where = `${duration(span.end - span.begin)} on rank ${track.rank}`;
  return [titleOf(picked), where, ...waits, ...remarksOf(picked)];
}

/** @param {string} heading @param {string[][]} entries */
function entryList(heading, entries) {
  const items = entries.flatMap(([term, text]) => [el("dt", {}, term), el("dd", {}, text)]);
  return entries.length > 0 && el("section", {}, el("h4", {}, heading), el("dl", {}, ...items));
}

/** @param {import("./tile.js").Frame} leaf */
function pathList(leaf) {
  const items = [...stackOf(leaf)].reverse().map((frame) => {
    const place = frame.line ? `${frame.file}:${frame.line}` : frame.module;
    return el("li", {}, functionLink(frame.name), " ", el("span", { className: "dim" }, place));
  });
  return el(
    "section",
    {},
    el("h4", {}, "Call path, innermost first"),
    el("ol", { className: "path" }, ...items),
  );
}

/** @param {Tile} tile @param {Rows} rows @param {Picked} picked */
export function detailsOf(tile, rows, picked) {
  const { track, span } = picked;
  const length = span.end - span.begin;
  const device = track.gpu === undefined ? "" : ` (${rows.layout.gpus[track.gpu]})`;
  const timing = [
    ["where", `rank ${track.rank}, ${trackName(track)}${device}`],
    ["begins", instant(span.begin, 1)],
    ["lasts", length < 1000 ? duration(length) : `${duration(length)} (${count(length)} ns)`],
    ...(span.launched === undefined
      ? []
      : [["launched", `${duration(span.begin - span.launched)} earlier`]]),
    ...waitsOf(tile, rows, picked).map((wait) => ["waited", wait]),
  ];
  const messages = messagesOf(tile, picked)
    .slice(0, MAX_LISTED)
    .map((message) => {
      const [from, to] = [message.from, message.to].map((id) => rows.tracks.get(id)?.rank ?? "?");
      return [
        `${from} → ${to}`,
        `${bytes(message.bytes)}, ${duration(message.end - message.begin)} under way`,
      ];
    });
  const name = span.frame?.name;
  return [
    el("h3", { title: titleOf(picked) }, titleOf(picked)),
    div(
      "columns",
      div(
        "",
        entryList("Time", timing),
        ...remarksOf(picked).map((text) => el("p", { className: "dim" }, text)),
        name && el("a", { href: addressOf("function", { name }) }, "Totals, callers and callees"),
      ),
      div("", entryList("Arguments", argumentsOf(picked)), entryList("Messages", messages)),
      span.frame && pathList(span.frame),
    ),
  ];
}
