// The data that the C side writes. Times are nanoseconds since the start of the run, except in
// tables, whose cells are as in `hprof-report --format json`.

/**
 * @typedef {object} Track
 * @property {number} id
 * @property {"thread" | "regions" | "stream" | "level" | "rate"} kind
 * @property {number} rank
 * @property {number} begin
 * @property {number} end
 * @property {boolean} [main]
 * @property {number} [number] Of a thread in its rank, or of a stream.
 * @property {number} [tid]
 * @property {number} [thread] The track of the thread that it belongs to.
 * @property {number} [gpu]
 * @property {number} [depth]
 * @property {string} [name]
 * @property {string} [unit]
 * @property {number} [peak]
 */

/**
 * @typedef {object} Layout
 * @property {Track[]} tracks
 * @property {{rank: number, host: string, end: number, totalsSince?: number, ended?: string}[]}
 *     ranks `ended` is there unless the rank exited.
 * @property {string[]} gpus
 * @property {{name: string, summary: string, operand: ?string}[]} views
 * @property {string[]} notes
 * @property {number} end
 * @property {number} events
 * @property {number} rankCount
 * @property {string} program
 * @property {string} label
 * @property {number} [tracksLeftOut]
 * @property {boolean} [indexing] Tracks other than threads are still to come.
 */

/**
 * A layer has four numbers for each span: the gap before it, its length, its frame or -1, and a
 * value. That is an index into `details` for one event, minus the percentage of the span that
 * aggregated events cover, or the measured value on a level or rate track.
 *
 * A message has six: its beginning less the previous one's, its length, the sender's and the
 * receiver's track, its bytes and its tag.
 * @typedef {object} RawTile
 * @property {number} from
 * @property {number} to
 * @property {number} pixel
 * @property {Record<string, Record<string, number[]>>} tracks
 * @property {Record<string, any>[]} details
 * @property {[number, number, number, string, number][]} frames Id, parent, function, file, line.
 * @property {[number, string, string, string][]} functions Id, name, kind, module.
 * @property {number[]} messages
 * @property {boolean} tooManyMessages Then `messages` is empty.
 * @property {boolean} lacksOutgoingMessages Some to threads outside the tile were not read.
 * @property {boolean} estimatesWaits Some are averaged over many pixels.
 * @property {boolean} damaged
 */

/** @typedef {string | number | boolean | null} Cell */
/** @typedef {{name: string, type: string, extra: boolean}} Column */
/** @typedef {{columns: Column[], rows: Cell[][], notes: string[]}} Table */
/** @typedef {[number, number][]} Groups The first and last rank of each. */

/**
 * `shares` is base 64: percentages by group, bin and state (compute, MPI, CUDA, off the CPU).
 * @typedef {{from: number, binWidth: number, bins: number, groups: Groups, shares: string}} Heat
 */

/**
 * @typedef {object} Distribution
 * @property {Groups} groups
 * @property {{name: string, waits: boolean, significant: boolean, times: number[],
 *     mean: number}[]} functions
 */

/** @typedef {{ranks: number, group: number, cells: number[]}} Matrix Place, messages, bytes. */

/**
 * @typedef {object} Flame
 * @property {[number, string, string][]} paths Parent or -1, name, kind; parents come first.
 * @property {number} pathsLeftOut
 * @property {Groups} groups
 * @property {number[][]} times By group: pairs of a path and its own time.
 */

/** @typedef {{track: number, layer: string, begin: number, end: number}} Match */
/** @typedef {{text: string, time: number, track: number, backward: boolean}} Search */

/**
 * What a page is given.
 * @typedef {object} Context
 * @property {import("./source.js").Source} source
 * @property {Layout} layout
 * @property {Record<string, string>} params From the address.
 * @property {AbortSignal} signal Aborts when the page is left.
 * @property {(names: string[], operand?: string) => Promise<Record<string, any>>} parts Of the
 *     chosen ranks and interval.
 */

export const TYPES_ONLY = true;
