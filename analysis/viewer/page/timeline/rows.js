// The rows of the timeline: hosts, ranks, and what unfolds below them.

/** @typedef {import("../types.js").Track} Track */

/**
 * @typedef {object} Row
 * @property {"host" | "thread" | "stacks" | "spans" | "values"} type
 * @property {string} key
 * @property {string} label
 * @property {number} indent
 * @property {number} height
 * @property {number} top
 * @property {?Track} track
 * @property {boolean} [open] Absent if nothing unfolds.
 * @property {number[]} [ranks] Of a host.
 */

export const LEVEL_HEIGHT = 15;
export const ROW_HEIGHT = 22;
const VALUES_HEIGHT = 32;
const SPANS_HEIGHT = 18;
const FEW_RANKS = 2;
const FEW_GPU_RANKS = 8;

/**
 * @template Item, Key
 * @param {Item[]} items
 * @param {(item: Item) => Key} keyOf
 */
export function groupBy(items, keyOf) {
  /** @type {Map<Key, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];
    groups.set(keyOf(item), group);
    group.push(item);
  }
  return groups;
}

/** @param {Track} track */
export function trackName(track) {
  const gpu = track.gpu === undefined ? "" : `GPU ${track.gpu} `;
  if (track.kind === "stream") return `${gpu}stream ${track.number}`;
  if (track.kind === "regions") return "regions";
  if (track.kind !== "thread") return gpu + track.name;
  const number = track.main ? "main thread" : `thread ${track.number}`;
  return track.name ? `${number}: ${track.name}` : number;
}

/** @param {Track} a @param {Track} b */
function byPlace(a, b) {
  const order = (a.gpu ?? 0) - (b.gpu ?? 0) || (a.number ?? 0) - (b.number ?? 0);
  return order || (a.depth ?? 0) - (b.depth ?? 0);
}

export class Rows {
  /** @param {import("../types.js").Layout} layout @param {(rank: number) => boolean} isChosen */
  constructor(layout, isChosen) {
    this.isChosen = isChosen;
    /** What the user has folded or unfolded. @type {Map<string, boolean>} */
    this.folds = new Map();
    /** The deepest stack seen on each thread. @type {Map<number, number>} */
    this.depths = new Map();
    this.rankHeight = ROW_HEIGHT;
    /** @type {Row[]} */
    this.all = [];
    /** The row of each track that has one. @type {Map<number, Row>} */
    this.byTrack = new Map();
    this.height = 0;
    this.layout = layout;
    this.byRank = groupBy(layout.tracks, (track) => track.rank);
    this.tracks = new Map(layout.tracks.map((track) => [track.id, track]));
  }

  /** @param {import("../types.js").Layout} layout */
  replaceLayout(layout) {
    this.layout = layout;
    this.byRank = groupBy(layout.tracks, (track) => track.rank);
    this.tracks = new Map(layout.tracks.map((track) => [track.id, track]));
  }

  chosenRanks() {
    return this.layout.ranks.filter(({ rank }) => this.isChosen(rank));
  }

  /** @param {Omit<Row, "top">} row */
  add(row) {
    const placed = { ...row, top: this.height };
    this.all.push(placed);
    this.height += row.height;
    if (row.track && row.type !== "stacks") this.byTrack.set(row.track.id, placed);
    return placed.open;
  }

  /** @param {Track[]} tracks @param {number} indent */
  addTracks(tracks, indent) {
    for (const track of tracks.sort(byPlace)) {
      const isSpans = track.kind === "regions" || track.kind === "stream";
      const previous = this.all[this.all.length - 1].track;
      const goesOn = track.depth && previous && trackName(previous) === trackName(track);
      const label = goesOn ? "" : trackName(track);
      const height = isSpans ? SPANS_HEIGHT : VALUES_HEIGHT;
      this.add({ type: isSpans ? "spans" : "values", key: "", label, indent, height, track });
    }
  }

  /** @param {Track} track @param {number} indent @param {boolean} usuallyOpen */
  addStacks(track, indent, usuallyOpen) {
    const key = `stacks ${track.id}`;
    const open = this.folds.get(key) ?? usuallyOpen;
    const height = (open ? (this.depths.get(track.id) ?? 1) : 1) * LEVEL_HEIGHT + 3;
    this.add({ type: "stacks", key, label: "sampled stacks", indent, height, track, open });
  }

  /** @param {Track} track @param {Track[]} own */
  addThread(track, own) {
    const key = `thread ${track.id}`;
    const open = this.folds.get(key) ?? own.length > 0;
    this.add({
      type: "thread",
      key,
      label: trackName(track),
      indent: 2,
      height: SPANS_HEIGHT,
      track,
      open,
    });
    if (!open) return;
    this.addTracks(own, 3);
    this.addStacks(track, 3, true);
  }

  /** @param {number} rank @param {number} rankCount */
  addRank(rank, rankCount) {
    const tracks = this.byRank.get(rank) ?? [];
    const main = tracks.find((track) => track.main) ?? null;
    const streams = tracks.filter((track) => track.kind === "stream");
    const key = `rank ${rank}`;
    const open = this.folds.get(key) ?? rankCount <= (streams.length ? FEW_GPU_RANKS : FEW_RANKS);
    const height = open ? ROW_HEIGHT : this.rankHeight;
    if (!this.add({ type: "thread", key, label: key, indent: 1, height, track: main, open }))
      return;
    const byThread = groupBy(
      tracks.filter((track) => track.kind !== "thread"),
      (track) => track.thread,
    );
    if (main) this.addTracks(byThread.get(main.id) ?? [], 2);
    this.addTracks(streams, 2);
    if (main) this.addStacks(main, 2, !streams.length);
    for (const track of tracks) {
      if (track.kind === "thread" && track !== main)
        this.addThread(track, byThread.get(track.id) ?? []);
    }
    this.addTracks(
      (byThread.get(undefined) ?? []).filter((track) => track.kind !== "stream"),
      2,
    );
  }

  build() {
    this.all = [];
    this.byTrack.clear();
    this.height = 0;
    const chosen = this.chosenRanks();
    for (const [host, members] of groupBy(chosen, (rank) => rank.host)) {
      const key = `host ${host}`;
      const ranks = members.map(({ rank }) => rank);
      const open = this.folds.get(key) ?? true;
      const height = open ? SPANS_HEIGHT : ROW_HEIGHT;
      if (
        this.add({ type: "host", key, label: host, indent: 0, height, track: null, open, ranks })
      ) {
        for (const rank of ranks) this.addRank(rank, chosen.length);
      }
    }
  }

  /**
   * Unfolds all that hides a track.
   * @param {Track} track
   * @param {boolean} withStacks
   */
  reveal(track, withStacks) {
    const host = this.layout.ranks.find(({ rank }) => rank === track.rank)?.host;
    this.folds.set(`host ${host}`, true);
    if (!track.main || withStacks) this.folds.set(`rank ${track.rank}`, true);
    if (track.thread !== undefined) this.folds.set(`thread ${track.thread}`, true);
    if (withStacks) this.folds.set(`thread ${track.id}`, true).set(`stacks ${track.id}`, true);
    this.build();
  }

  /** @param {number} top @param {number} bottom */
  between(top, bottom) {
    return this.all.filter((row) => row.top + row.height > top && row.top <= bottom);
  }
}
