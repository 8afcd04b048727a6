// Quantities and ranks in words, and back.

export const NS_PER_S = 1e9;

/** @type {[number, string][]} */
const TIME_UNITS = [
  [NS_PER_S, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const COUNT_UNITS = ["", "k", "M", "G", "T", "P"];

/**
 * Formats a number with three digits, or with all that it has before the point.
 * @param {number} value
 */
export function brief(value) {
  return Math.abs(value) >= 99.95 || value === 0 ? count(Math.round(value)) : value.toPrecision(3);
}

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en-US");
}

/** @param {number} value @param {string} noun */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} ns */
function timeUnit(ns) {
  return TIME_UNITS.find(([size]) => Math.abs(ns) >= size) ?? TIME_UNITS[TIME_UNITS.length - 1];
}

/** @param {number} ns */
export function duration(ns) {
  const [size, unit] = timeUnit(ns);
  return ns === 0 ? "0" : `${size === 1 ? Math.round(ns) : brief(ns / size)} ${unit}`;
}

/**
 * Formats a time with enough digits to tell it from one that is `step` away.
 * @param {number} ns
 * @param {number} step
 */
export function instant(ns, step) {
  const [size, unit] = timeUnit(Math.max(ns, step));
  const digits = Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9));
  return `${(ns / size).toFixed(digits)} ${unit}`;
}

/** @param {number} value @param {number} base @param {string[]} units */
function scaled(value, base, units) {
  let power = 0;
  while (Math.abs(value) >= base ** (power + 1) && power + 1 < units.length) power++;
  const number = power === 0 && Number.isInteger(value) ? value : brief(value / base ** power);
  return `${number} ${units[power]}`;
}

/** @param {number} value */
export function bytes(value) {
  return scaled(value, 1024, BYTE_UNITS);
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/**
 * Formats the value of a level or rate track.
 * @param {number} value
 * @param {string} unit
 */
export function measure(value, unit) {
  if (unit === "bytes") return bytes(value);
  if (unit === "cores") return `${brief(value)} cores`;
  if (unit === "B/s") return `${bytes(value)}/s`;
  return unit === "%" ? `${brief(value)}%` : scaled(value, 1000, COUNT_UNITS) + unit;
}

/** @param {[number, number]} group */
export function groupName([first, last]) {
  return first === last ? `rank ${first}` : `ranks ${first}–${last}`;
}

/**
 * The smallest of 1, 2, 5, 10, 20 ... that is at least `least`.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Reads a list such as "0, 8-15" as a test of ranks. Throws if it is none.
 * @param {string} text
 */
export function rankTest(text) {
  const words = text
    .trim()
    .replace(/\s*[-–]\s*/g, "-")
    .split(/[\s,]+/)
    .filter(Boolean);
  const ranges = words
    .filter((word) => word.toLowerCase() !== "all")
    .map((word) => {
      const found = /^(\d+)(?:-(\d+))?$/.exec(word);
      if (!found || Number(found[2] ?? found[1]) < Number(found[1])) {
        throw new Error(`'${word}' is not a rank or a range; write ranks like 0,8-15`);
      }
      return [Number(found[1]), Number(found[2] ?? found[1])];
    });
  /**
   * Whether any of these is chosen.
   * @param {number} first
   * @param {number} last
   */
  return (first, last = first) => {
    return !ranges.length || ranges.some(([low, high]) => low <= last && first <= high);
  };
}
