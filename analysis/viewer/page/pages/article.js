// A scrolling page with a title, and its sections.
import { div, el } from "../dom.js";

/** @param {string} title @param {string} summary @param {...import("../dom.js").Child} children */
export function article(title, summary, ...children) {
  return div(
    "sheet",
    el("h1", {}, title),
    summary && el("p", { className: "dim" }, summary),
    ...children,
  );
}

/** @param {string} title @param {...import("../dom.js").Child} children */
export function section(title, ...children) {
  return el("section", {}, el("h2", {}, title), ...children);
}
