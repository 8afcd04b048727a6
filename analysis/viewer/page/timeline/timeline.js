// The timeline's state: what is on the screen, what is chosen, and fetching what that needs.
import { colour, prepare } from "../canvas.js";
import { div, el, fill, messageOf } from "../dom.js";
import { rankTest } from "../format.js";
import { detailsOf } from "./details.js";
import { drawRows } from "./draw.js";
import { drawArrows } from "./arrows.js";
import { pickAt, pickMatch } from "./pick.js";
import { LEVEL_HEIGHT, Rows } from "./rows.js";
import { drawRange, drawRuler } from "./ruler.js";
import { MAX_LEVELS } from "./spans.js";
import { spansBetween, stackOf } from "./tile.js";
import { LABEL_WIDTH, Viewport } from "./viewport.js";

/** @typedef {import("./pick.js").Picked} Picked */

const MARGIN = 0.1; /* of the screen, fetched on every side so that panning shows no gap */
const MAX_PIXELS = 8192;
const MAX_TRACKS = 1024;
const FINE_TRACKS = 32; /* with more tracks, each gets fewer spans, since each takes time */
const MAX_AGGREGATE_WIDTH = 2; /* pixels */
const MATCH_EXTENTS = 12; /* the screen shows at most this many times a match's length */
const SAMPLE_EXTENTS = 60;
const SLOW_DRAW_MS = 30;
const LAST_TRACK = 2 ** 32 - 1;

export class Timeline {
  /** @param {import("../types.js").Context} context */
  constructor(context) {
    this.context = context;
    this.viewport = new Viewport(context.layout.end);
    this.rows = new Rows(context.layout, rankTest(context.params.ranks ?? ""));
    this.tile = /** @type {?import("./tile.js").Tile} */ (null);
    this.heat = /** @type {?import("../types.js").Heat} */ (null);
    this.picked = /** @type {?Picked} */ (null);
    this.range = /** @type {?number[]} */ (null);
    /** The last one found, and whether it has yet to be picked. */
    this.match = /** @type {?import("../types.js").Match} */ (null);
    this.matchIsNew = false;
    /** @type {Record<string, boolean>} */
    this.shown = { waits: true, path: true, arrows: true };
    /** The request that `tile` answers, as JSON. */
    this.answered = "";
    this.fetching = this.drawing = this.hidesMessages = false;
    this.errorText = "";
    /** How long `tile` took to draw. */
    this.drawMs = 0;
    /** Called after each drawing. */
    this.onDraw = () => {};
    /** Called when the range changes. */
    this.onRange = () => {};

    this.canvas = el("canvas", { className: "rows" });
    this.ruler = el("canvas", { className: "ruler" });
    this.spacer = div("", this.canvas);
    this.scroller = div("scroller", this.spacer);
    this.scroller.onscroll = () => this.update();
    this.details = div("details");
    this.search = el("input", { type: "search", placeholder: "Search by name ( / )" });
  }

  tileRequest() {
    const { viewport } = this;
    const margin = MARGIN * viewport.height;
    const rows = this.rows.between(
      viewport.scrollTop - margin,
      viewport.scrollTop + viewport.height + margin,
    );
    const tracks = new Set(rows.flatMap((row) => (row.track ? [row.track.id] : [])));
    const aggregateWidth = Math.min(Math.max(tracks.size / FINE_TRACKS, 1), MAX_AGGREGATE_WIDTH);
    return {
      from: Math.max(Math.floor(viewport.from - MARGIN * viewport.extent), 0),
      to: Math.ceil(viewport.to + MARGIN * viewport.extent),
      pixels: Math.min(Math.ceil((viewport.width * (1 + 2 * MARGIN)) / aggregateWidth), MAX_PIXELS),
      tracks: [...tracks].slice(0, MAX_TRACKS).join(","),
    };
  }

  isSettled() {
    return this.context.source.live
      ? this.answered === JSON.stringify(this.tileRequest())
      : this.tile !== null;
  }

  /** One request at a time: when it is answered, the next asks for what is wanted by then. */
  async fetch() {
    if (this.fetching || this.isSettled()) return;
    const tileRequest = this.tileRequest();
    this.fetching = true;
    try {
      this.tile = await this.context.source.tile(tileRequest);
      this.errorText = "";
    } catch (error) {
      this.errorText = messageOf(error);
    }
    this.answered = JSON.stringify(tileRequest);
    this.fetching = false;
    this.drawMs = 0;
    this.update();
  }

  /** Call it after any change. */
  update() {
    if (this.context.signal.aborted || !this.scroller.clientWidth) return;
    this.spacer.style.height = `${Math.max(this.rows.height, this.scroller.clientHeight)}px`;
    this.viewport.width = Math.max(this.scroller.clientWidth - LABEL_WIDTH, 1);
    this.viewport.height = this.scroller.clientHeight;
    this.viewport.scrollTop = this.scroller.scrollTop;
    this.canvas.setAttribute("aria-busy", "true");
    this.fetch();
    /* A slow preview from the old tile would only hold up the new one. */
    if (this.fetching && this.drawMs > SLOW_DRAW_MS) return;
    if (!this.drawing) requestAnimationFrame(() => this.draw());
    this.drawing = true;
  }

  /** Rows of stacks grow to the deepest that they have shown. Returns whether any did. */
  deepenStacks() {
    const { viewport, rows, tile } = this;
    let grew = false;
    for (const { type, track, open } of rows.between(
      viewport.scrollTop,
      viewport.scrollTop + viewport.height,
    )) {
      if (type !== "stacks" || !open || !track || !tile) continue;
      for (const { frame } of spansBetween(
        tile.spans(track.id, "samples"),
        viewport.from,
        viewport.to,
      )) {
        const depth = Math.min(frame ? stackOf(frame).length : 0, MAX_LEVELS);
        if (depth <= (rows.depths.get(track.id) ?? 1)) continue;
        rows.depths.set(track.id, depth);
        grew = true;
      }
    }
    return grew;
  }

  /** @param {CanvasRenderingContext2D} ctx */
  highlightPicked(ctx) {
    const { viewport, picked } = this;
    delete this.canvas.dataset.picked;
    if (!picked) return;
    const inStacks = picked.level !== undefined;
    const row = this.rows.all.find(
      (it) => it.track?.id === picked.track.id && (it.type === "stacks") === inStacks,
    );
    if (!row) return;
    const [left, right] = [viewport.nearX(picked.span.begin), viewport.nearX(picked.span.end)];
    const top = row.top - viewport.scrollTop + (row.open ? (picked.level ?? 0) : 0) * LEVEL_HEIGHT;
    const height = inStacks ? LEVEL_HEIGHT : row.height;
    ctx.strokeStyle = colour("text");
    ctx.lineWidth = 2;
    ctx.strokeRect(left - 1, top, right - left + 2, height);
    this.canvas.dataset.picked = [(left + right) / 2, top + height / 2].map(Math.round).join();
  }

  draw() {
    const began = performance.now();
    this.drawing = false;
    const { viewport, rows, tile, heat, shown } = this;
    if (this.deepenStacks()) {
      rows.build();
      this.update();
    }
    const track = rows.tracks.get(this.match?.track ?? -1);
    const query = this.search.value.trim().toLowerCase();
    if (this.matchIsNew && this.match && track && tile && this.isSettled()) {
      this.matchIsNew = false;
      this.select(pickMatch(tile, viewport, track, this.match, query));
    }
    const ctx = prepare(this.canvas, LABEL_WIDTH + viewport.width, viewport.height);
    const state = { ctx, viewport, rows, tile, heat, shown, query };
    drawRows(state, () => {
      this.hidesMessages = drawArrows(state, this.picked);
      this.highlightPicked(ctx);
      drawRange(ctx, viewport, this.range, 0, viewport.height);
    });
    drawRuler(this.ruler, viewport, heat, this.range);
    this.canvas.dataset.span = `${Math.round(viewport.from)},${Math.round(viewport.to)}`;
    this.canvas.setAttribute("aria-busy", String(this.drawing || !this.isSettled()));
    this.drawMs = performance.now() - began;
    this.onDraw();
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    this.viewport.show(from, to);
    this.update();
  }

  /** @param {number} y */
  rowAt(y) {
    return this.rows.between(y + this.viewport.scrollTop, y + this.viewport.scrollTop)[0];
  }

  /** @param {number} x @param {number} y */
  pick(x, y) {
    const row = this.rowAt(y);
    return row && this.tile ? pickAt(this.tile, this.viewport, row, x, y) : null;
  }

  /**
   * Folds or unfolds the row there.
   * @param {number} y
   */
  toggle(y) {
    const row = this.rowAt(y);
    if (row?.open === undefined) return;
    this.rows.folds.set(row.key, !row.open);
    this.rows.build();
    this.update();
  }

  /** @param {?Picked} picked */
  select(picked) {
    this.picked = picked;
    fill(this.details, ...(picked && this.tile ? detailsOf(this.tile, this.rows, picked) : []));
    this.update();
    const row = picked && this.rows.byTrack.get(picked.track.id);
    if (row && row.top + row.height > this.viewport.scrollTop + this.viewport.height)
      this.scrollTo(picked.track.id);
  }

  /** @param {?number[]} range */
  setRange(range) {
    this.range = range && range[0] < range[1] ? range : null;
    this.onRange();
    this.update();
  }

  fitSelection() {
    const [from, to] = this.picked
      ? [this.picked.span.begin, this.picked.span.end]
      : (this.range ?? []);
    if (from !== undefined) this.show(from - MARGIN * (to - from), to + MARGIN * (to - from));
  }

  /** @param {number} track */
  scrollTo(track) {
    const row = this.rows.byTrack.get(track);
    this.update();
    const { scrollTop, height } = this.viewport;
    if (row && (row.top < scrollTop || row.top > scrollTop + height / 2)) {
      this.scroller.scrollTop = row.top - height / 4;
    }
    this.update();
  }

  /** @param {string} text @param {boolean} backward */
  async findNext(text, backward) {
    const { source, signal } = this.context;
    const last = this.match;
    const edge = { time: backward ? this.viewport.end : 0, track: backward ? LAST_TRACK : 0 };
    let after = {
      time: Math.max(Math.round(backward ? this.viewport.to : this.viewport.from - 1), 0),
      track: edge.track,
    };
    if (last) after = { time: last.begin, track: last.track };
    /* The next sample mostly belongs to the same bar, so the search continues after that. */
    if (last?.layer === "samples" && this.picked)
      after.time = backward ? this.picked.span.begin : this.picked.span.end;
    const next = await source.search({ text, backward, ...after }, signal);
    return next ?? source.search({ text, backward, ...edge }, signal);
  }

  /**
   * Goes to the next event of that name. Returns whether there is one.
   * @param {boolean} backward
   */
  async find(backward) {
    const text = this.search.value.trim();
    const match = text ? await this.findNext(text, backward) : null;
    const track = match && this.rows.tracks.get(match.track);
    if (!match || !track) return false;
    this.match = match;
    this.matchIsNew = true;
    const length = match.end - match.begin;
    const fitting = length * (match.layer === "samples" ? SAMPLE_EXTENTS : MATCH_EXTENTS);
    const extent = Math.max(
      Math.min(this.viewport.extent, fitting),
      length * (1 + 2 * MARGIN),
      this.viewport.width,
    );
    const wasChosen = this.rows.isChosen;
    if (!wasChosen(track.rank))
      this.rows.isChosen = (rank) => rank === track.rank || wasChosen(rank);
    this.rows.reveal(track, match.layer === "samples");
    this.viewport.show(match.begin + (length - extent) / 2, match.end + (extent - length) / 2);
    this.scrollTo(track.id);
    return true;
  }
}
