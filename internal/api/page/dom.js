// Every text enters the page as a text node, so a key or a topic's name is never markup.

/** @typedef {string | Node} Child */

/** @param {string} tag @param {string} className @param {Child[]} children */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** Leaves the element alone if nothing has changed, so as to keep focus and selection. @param {string} id @param {Child[]} children */
export function show(id, ...children) {
  const old = byId(id), next = /** @type {HTMLElement} */ (old.cloneNode());
  next.append(...children);
  if (!old.isEqualNode(next)) old.replaceChildren(...next.childNodes);
}

/** @param {string} text @param {() => void} action */
export function link(text, action) {
  const button = el("button", "link", text);
  button.onclick = action;
  return button;
}

/** @param {string[]} heads @param {(Child | number)[][]} rows */
export function table(heads, rows) {
  const align = heads.map((_, i) => (typeof rows[0]?.[i] === "number" ? "number" : ""));
  return el("table", "",
    el("thead", "", el("tr", "", ...heads.map((head, i) => el("th", align[i], head)))),
    el("tbody", "", ...rows.map((row) => el("tr", "", ...row.map((cell, i) => el("td", align[i], typeof cell === "number" ? count(cell) : cell))))));
}

/** @param {number} n */
export const count = (n) => n.toLocaleString("en");

/** @param {string} word */
export const words = (word) => word.replaceAll("_", " ");

/** @param {string} iso */
export const time = (iso) => iso.replace("T", " ").replace("Z", " UTC");

/** @param {string} topic */
export const short = (topic) => topic.replace(/^persistent:\/\/(public\/default\/)?/, "");

/** @type {Record<string, string>} */
const tones = { served: "good", routed: "good", waiting: "good", rewritten: "good", owner: "good", declined: "warn", rebuilding: "warn", missing: "bad", blocked: "bad" };

/** @param {string} state */
export const pill = (state) => el("span", `pill ${tones[state] ?? "dim"}`, words(state));
