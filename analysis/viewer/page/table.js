// Any view as a table that sorts and filters.
import { addressOf } from "./address.js";
import { button, div, el, fill, notes } from "./dom.js";
import { NS_PER_S, brief, bytes, count, counted, duration } from "./format.js";

/** @typedef {import("./types.js").Table} Table */
/** @typedef {import("./types.js").Column} Column */
/** @typedef {import("./types.js").Cell} Cell */

const PAGE_ROWS = 200;
const TEXT_TYPES = ["text", "path", "ranks"];
const FUNCTION_COLUMNS = ["name", "caller", "callee", "last_call", "last_caller"];
const RANK_COLUMN = /^(src|dst|origin|target)$|(^|_)rank$/;
const LONG_TEXT_COLUMNS = ["text", "verdict", "meaning", "gpu_advice", "command"];

/** @param {Table} table @returns {Record<string, any>[]} */
export function recordsOf(table) {
  return table.rows.map((row) => {
    return Object.fromEntries(table.columns.map((column, i) => [column.name, row[i]]));
  });
}

/** @param {string} name */
export function functionLink(name) {
  return el("a", { href: addressOf("function", { name }), title: name }, name);
}

/** @param {Cell} cell @param {Column} column */
function cellText(cell, column) {
  if (cell === null) return "–";
  if (typeof cell === "boolean") return cell ? "yes" : "no";
  if (typeof cell === "string") return column.type === "path" ? cell.replace(/.*\//, "") : cell;
  if (column.type === "seconds") return duration(cell * NS_PER_S);
  if (column.type === "bytes") return bytes(cell);
  if (column.type === "rate") return `${bytes(cell)}/s`;
  if (column.type === "real")
    return Math.abs(cell) < 0.01 && cell ? cell.toPrecision(2) : brief(cell);
  return RANK_COLUMN.test(column.name) || /^(line|tid|tag)$/.test(column.name)
    ? String(cell)
    : count(cell);
}

/** @param {Column} column */
function headingOf(column) {
  return (column.type === "seconds" ? column.name.replace(/_s$/, "") : column.name).replace(
    /_/g,
    " ",
  );
}

/** @param {Cell} cell @param {Column} column @param {number} largest @param {boolean} links */
function cellElement(cell, column, largest, links) {
  const text = cellText(cell, column);
  const className = TEXT_TYPES.includes(column.type) ? "text" : "number";
  const element = el("td", { className, title: String(cell ?? "unknown") }, text);
  element.classList.toggle("ranks", column.type === "ranks");
  element.classList.toggle("long-text", LONG_TEXT_COLUMNS.includes(column.name));
  if (cell === null) {
    element.classList.add("dim");
  } else if (links && FUNCTION_COLUMNS.includes(column.name)) {
    fill(element, functionLink(text));
  } else if (links && RANK_COLUMN.test(column.name)) {
    fill(element, el("a", { href: addressOf("timeline", { rank: text }) }, text));
  } else if (typeof cell === "number" && column.type === "seconds" && largest > 0) {
    element.style.backgroundSize = `${(100 * Math.abs(cell)) / largest}% 3px`;
  }
  return element;
}

/**
 * Unknown comes last either way.
 * @param {Cell} a
 * @param {Cell} b
 * @param {number} direction
 */
function compare(a, b, direction) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a !== "string") return direction * (Number(a) - Number(b));
  return direction * a.localeCompare(String(b), "en", { numeric: true });
}

class TableView {
  /** @param {Table} table @param {boolean} links */
  constructor(table, links) {
    this.table = table;
    this.links = links;
    this.sortedBy = -1;
    this.direction = 1;
    this.limit = PAGE_ROWS;
    this.allColumns = false;
    this.filter = el("input", { type: "search", placeholder: "Filter rows" });
    this.filter.oninput = () => this.draw();
    this.rowCount = el("span", { className: "dim" });
    this.body = div("scroll");
    this.largest = table.columns.map((_, i) => {
      if (table.rows.length < 2) return 0; /* a bar would have nothing to be compared with */
      return table.rows.reduce(
        (largest, row) => Math.max(largest, Math.abs(Number(row[i])) || 0),
        0,
      );
    });
  }

  /** @param {number} index */
  sortBy(index) {
    const first = TEXT_TYPES.includes(this.table.columns[index].type) ? 1 : -1;
    this.direction = this.sortedBy === index ? -this.direction : first;
    this.sortedBy = index;
    this.draw();
  }

  /** Those with no known value, and those meant for programs, come only when asked for. */
  usualColumns() {
    const { columns, rows } = this.table;
    return [...columns.keys()].filter(
      (i) => !columns[i].extra && rows.some((row) => row[i] !== null),
    );
  }

  chosenRows() {
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = this.table.rows.filter((row) => {
      const text = words.length ? row.join("\n").toLowerCase() : "";
      return words.every((word) => text.includes(word));
    });
    const by = this.sortedBy;
    return by < 0 ? rows : rows.sort((a, b) => compare(a[by], b[by], this.direction));
  }

  /** @param {number} index */
  heading(index) {
    const column = this.table.columns[index];
    const className = TEXT_TYPES.includes(column.type) ? "text" : "number";
    const sorter = button(headingOf(column), `Sort by ${column.name}`, () => this.sortBy(index));
    const element = el("th", { className }, sorter);
    if (index === this.sortedBy) {
      element.setAttribute("aria-sort", this.direction > 0 ? "ascending" : "descending");
    }
    return element;
  }

  draw() {
    const { columns } = this.table;
    const shown = this.allColumns ? [...columns.keys()] : this.usualColumns();
    const rows = this.chosenRows();
    const lines = rows.slice(0, this.limit).map((row) => {
      return el(
        "tr",
        {},
        ...shown.map((i) => cellElement(row[i], columns[i], this.largest[i], this.links)),
      );
    });
    const more = button("Show more rows", "", () => {
      this.limit *= 5;
      this.draw();
    });
    const head = el("thead", {}, el("tr", {}, ...shown.map((i) => this.heading(i))));
    fill(
      this.body,
      el("table", {}, head, el("tbody", {}, ...lines)),
      rows.length > this.limit && more,
    );
    const all = counted(this.table.rows.length, "row");
    this.rowCount.textContent =
      rows.length < this.table.rows.length ? `${count(rows.length)} of ${all}` : all;
  }

  tools() {
    const box = el("input", { type: "checkbox" });
    box.onchange = () => {
      this.allColumns = box.checked;
      this.draw();
    };
    const hasMore = this.usualColumns().length < this.table.columns.length;
    return div(
      "tools",
      this.filter,
      this.rowCount,
      hasMore && el("label", {}, box, " All columns"),
    );
  }
}

/**
 * @param {Table} table
 * @param {{filter?: string, bare?: boolean, links?: boolean}} options `bare` leaves out the tools.
 */
export function tableElement(table, { filter = "", bare = false, links = true } = {}) {
  const noteList = notes(
    table.notes.map((note) => {
      return note.replace("--top all shows the rest", "hprof-report --top all prints the rest");
    }),
  );
  if (!table.rows.length) return noteList;
  const view = new TableView(table, links);
  view.filter.value = filter;
  if (!view.chosenRows().length) view.filter.value = "";
  view.draw();
  return div("table", !bare && view.tools(), view.body, noteList);
}
