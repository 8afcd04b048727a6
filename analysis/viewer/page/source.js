// Where the data comes from: the page itself in report.html, or hprof-view.
import { Tile } from "./timeline/tile.js";

/** @typedef {Record<string, string | number | undefined>} Query */

/**
 * @typedef {object} Source
 * @property {boolean} live Whether it can compute data for other ranks, intervals and resolutions.
 * @property {Record<string, any>} known The parts that it has without asking.
 * @property {() => Promise<import("./types.js").Layout>} layout
 * @property {() => Promise<boolean>} isIndexing Whether rows of regions, GPU work and values are
 *     still to come.
 * @property {(query: Query) => Promise<Tile>} tile
 * @property {(search: import("./types.js").Search, signal: AbortSignal) =>
 *     Promise<?import("./types.js").Match>} search
 * @property {(query: Query, signal: AbortSignal) => Promise<Record<string, any>>} parts
 */

/** @param {string} text */
export function fromBase64(text) {
  const characters = atob(text);
  const result = new Uint8Array(characters.length);
  for (let i = 0; i < result.length; i++) result[i] = characters.charCodeAt(i);
  return result;
}

/** @param {string} text What report.html holds. @returns {Promise<Source>} */
export async function embeddedSource(text) {
  const Unpacker = /** @type {any} */ (window).DecompressionStream;
  if (!Unpacker) throw new Error("this browser is too old; use one from 2023 or later");
  const packed = /** @type {any} */ (new Blob([fromBase64(text)]).stream());
  const data = await new Response(packed.pipeThrough(new Unpacker("gzip"))).json();
  /** @type {?Tile} */
  let made = null;
  const tile = () => (made = made ?? new Tile(data.tile));
  return {
    live: false,
    known: data.parts,
    layout: async () => data.layout,
    isIndexing: async () => false,
    tile: async () => tile(),
    search: async (search) => tile().search(search),
    parts: async () => data.parts,
  };
}

/**
 * Requests JSON from one of hprof-view's endpoints.
 * @param {string} endpoint
 * @param {Query} query
 * @param {AbortSignal} [signal]
 */
export async function fetchJson(endpoint, query, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const parameters = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  const response = await fetch(`${endpoint}?${parameters}`, { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("hprof-view does not answer; is it still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const KEPT_ANSWERS = 24;

/** @param {string} run Its number in the list. @returns {Source} */
export function servedSource(run) {
  /** @type {Map<string, Record<string, any>>} */
  const answers = new Map();
  return {
    live: true,
    known: {},
    layout: () => fetchJson("layout", { run }),
    isIndexing: async () => (await fetchJson("stage", { run })).indexing,
    tile: async (query) => new Tile(await fetchJson("tile", { run, ...query })),
    search: (search, signal) => {
      return fetchJson(
        "search",
        { run, ...search, backward: search.backward ? 1 : undefined },
        signal,
      );
    },
    parts: async (query, signal) => {
      const key = JSON.stringify(query);
      const answer = answers.get(key) ?? (await fetchJson("parts", { run, ...query }, signal));
      answers.set(key, answer);
      if (answers.size > KEPT_ANSWERS) answers.delete(answers.keys().next().value);
      return answer;
    },
  };
}
