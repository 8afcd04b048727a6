// The spans of some tracks over an interval, unpacked for drawing.

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} kind
 * @property {string} module
 * @property {string} file
 * @property {number} line
 * @property {?Frame} parent
 * @property {Frame[]} [stack] Cached by stackOf.
 */

/**
 * @typedef {object} Span
 * @property {number} begin
 * @property {number} end
 * @property {number} latestEnd The latest end among this span and all before it.
 * @property {?Frame} frame
 * @property {number} value Below 0: minus the percentage that summed events cover.
 * @property {Record<string, any>} [details]
 * @property {number} [launched]
 */

/**
 * @typedef {{begin: number, end: number, from: number, to: number, bytes: number, tag: number}}
 *     Message
 */

const NUMBERS_PER_SPAN = 4;
const NUMBERS_PER_MESSAGE = 6;
const STARTUP = /^(_start|__libc_start\w*|start_thread|_*clone3?)$/;

/**
 * The call stack from the outermost frame, without the C library's start-up.
 * @param {Frame} frame
 */
export function stackOf(frame) {
  if (!frame.stack) {
    const stack = [];
    for (let at = /** @type {?Frame} */ (frame); at; at = at.parent) stack.push(at);
    while (stack.length > 1 && STARTUP.test(stack[stack.length - 1].name)) stack.pop();
    frame.stack = stack.reverse();
  }
  return frame.stack;
}

/**
 * The index of the first span that may end at or after `time`.
 * @param {Span[]} spans
 * @param {number} time
 */
export function firstEndingAfter(spans, time) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle].latestEnd < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Span[]} spans @param {number} from @param {number} to */
export function spansBetween(spans, from, to) {
  const found = [];
  for (let i = firstEndingAfter(spans, from); i < spans.length && spans[i].begin <= to; i++) {
    if (spans[i].end >= from) found.push(spans[i]);
  }
  return found;
}

/** @param {?Frame} frame @param {string} text In lower case. */
export function isNamed(frame, text) {
  return frame !== null && frame.name.toLowerCase().includes(text);
}

/** @param {import("../types.js").RawTile} raw */
function framesOf(raw) {
  const functions = new Map(
    raw.functions.map(([id, name, kind, module]) => [id, { name, kind, module }]),
  );
  /** @type {Map<number, Frame>} */
  const frames = new Map();
  for (const [id, parent, number, file, line] of raw.frames) {
    const known = functions.get(number) ?? { name: "?", kind: "label", module: "" };
    frames.set(id, { ...known, file, line, parent: frames.get(parent) ?? null });
  }
  return frames;
}

/** @param {number[]} numbers */
function messagesOf(numbers) {
  /** @type {Message[]} */
  const messages = [];
  for (let at = 0, begin = 0; at < numbers.length; at += NUMBERS_PER_MESSAGE) {
    const [step, length, from, to, bytes, tag] = numbers.slice(at, at + NUMBERS_PER_MESSAGE);
    begin += step;
    messages.push({ begin, end: begin + length, from, to, bytes, tag });
  }
  return messages;
}

export class Tile {
  /** @param {import("../types.js").RawTile} raw */
  constructor(raw) {
    this.raw = raw;
    this.frames = framesOf(raw);
    this.messages = messagesOf(raw.messages);
    /** @type {Map<string, Span[]>} */
    this.layers = new Map();
  }

  /** @param {number} track */
  has(track) {
    return track in this.raw.tracks;
  }

  /** One layer's spans, sorted by their beginnings.
   * @param {number} track
   * @param {string} layer
   */
  spans(track, layer) {
    const key = `${track} ${layer}`;
    const spans = this.layers.get(key) ?? this.unpack(this.raw.tracks[track] ?? {}, layer);
    this.layers.set(key, spans);
    return spans;
  }

  /** @param {Record<string, number[]>} layers @param {string} layer */
  unpack(layers, layer) {
    const numbers = layers[layer] ?? [];
    /** @type {Span[]} */
    const spans = [];
    for (let at = 0, end = 0; at < numbers.length; at += NUMBERS_PER_SPAN) {
      const begin = end + numbers[at];
      const value = numbers[at + 3];
      const delay = layers.delays?.[at / NUMBERS_PER_SPAN] ?? -1;
      const frame = this.frames.get(numbers[at + 2]) ?? null;
      const launched = delay < 0 ? undefined : begin - delay;
      end = begin + numbers[at + 1];
      spans.push({
        begin,
        end,
        latestEnd: end,
        frame,
        value,
        details: value < 0 ? undefined : this.raw.details[value],
        launched,
      });
    }
    spans.sort((a, b) => a.begin - b.begin);
    for (let i = 1; i < spans.length; i++) {
      spans[i].latestEnd = Math.max(spans[i].end, spans[i - 1].latestEnd);
    }
    return spans;
  }

  /**
   * As hprof-view searches, but among these spans.
   * @param {import("../types.js").Search} search
   */
  search({ text, time, track, backward }) {
    const direction = backward ? -1 : 1;
    const wanted = text.toLowerCase();
    const named = new Set([...this.frames.values()].filter((frame) => isNamed(frame, wanted)));
    /** @type {?import("../types.js").Match} */
    let best = null;
    for (const id of named.size ? Object.keys(this.raw.tracks).map(Number) : []) {
      for (const layer of ["spans", "samples"]) {
        for (const { begin, end, frame } of this.spans(id, layer)) {
          if (!frame || direction * (begin - time || id - track) <= 0) continue;
          if (best && direction * (begin - best.begin || id - best.track) >= 0) continue;
          const frames = layer === "samples" ? stackOf(frame) : [frame];
          if (frames.some((it) => named.has(it))) best = { track: id, layer, begin, end };
        }
      }
    }
    return best;
  }
}
