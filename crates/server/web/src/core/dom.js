// Elements are built from nodes and text, never from markup, so a prompt or a reply can only be text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {string | number | boolean | null | undefined | ((event: any) => unknown)} Property */
/** @typedef {Record<string, Property>} Properties */

/**
 * `onNAME` is a listener and `--NAME` a CSS variable. The rest are attributes, left out when false or absent.
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Properties} properties
 * @param {Child[]} children
 */
function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (value === false || value === null || value === undefined) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
export const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Properties} properties
 * @param {Child[]} children
 */
export const h = (tag, properties = {}, ...children) =>
  fill(document.createElement(tag), properties, children);

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Properties} properties
 * @param {Child[]} children
 */
export const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

/**
 * Replaces an element's children. If one with `data-focus` had the keyboard, its namesake takes over.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function replace(parent, ...children) {
  const focused =
    parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-focus");
  parent.replaceChildren(...present(children));
  const heir = focused && parent.querySelector(`[data-focus="${focused}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @type {WeakMap<Element, unknown[]>} */
const drawnFrom = new WeakMap();

/**
 * Replaces an element's children, unless all that they are made from is as it was.
 * @param {Element} parent
 * @param {unknown[]} sources
 * @param {() => Child[]} build
 */
export function redraw(parent, sources, build) {
  const before = drawnFrom.get(parent);
  if (before?.length === sources.length && sources.every((source, at) => source === before[at])) return;
  drawnFrom.set(parent, sources);
  replace(parent, ...build());
}

/** @type {WeakMap<Element, () => void>} */
const bindings = new WeakMap();

/**
 * Keeps an element showing the state, for as long as it is on the page.
 * @template {Element} T
 * @param {T} element
 * @param {() => void} show
 */
export function bound(element, show) {
  element.setAttribute("data-bound", "");
  bindings.set(element, show);
  show();
  return element;
}

export function showBound() {
  // An outer element comes first, and may replace those within it.
  for (const element of document.querySelectorAll("[data-bound]")) {
    if (element.isConnected) bindings.get(element)?.();
  }
}

/**
 * A titled part of a view.
 * @param {string} title
 * @param {Child} tools what stands beside the title
 * @param {Child[]} children
 */
export const card = (title, tools, ...children) =>
  h(
    "section",
    { class: "card", "aria-label": title },
    h("header", {}, h("h3", {}, title), tools),
    ...children,
  );

/** @param {Child[]} children */
export const note = (...children) => h("p", { class: "note" }, ...children);

/** @param {string} message */
export const failure = (message) => h("p", { class: "failure", role: "alert" }, message);

/** @param {string} message */
export const warning = (message) => h("p", { class: "warning" }, message);

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Properties} properties
 */
export const button = (label, onclick, properties = {}) =>
  h("button", { type: "button", onclick: () => onclick(), ...properties }, label);

/**
 * Figures in a row, each a name, a value and perhaps a remark.
 * @param {([string, string, string?] | false)[]} entries
 */
export const figures = (entries) =>
  h(
    "dl",
    { class: "figures" },
    ...entries.map(
      (entry) =>
        entry &&
        h(
          "div",
          { "data-figure": entry[0] },
          h("dt", {}, entry[0]),
          h("dd", {}, h("b", {}, entry[1]), entry[2] && h("small", {}, entry[2])),
        ),
    ),
  );

/**
 * @param {number} share from 0 to 1
 * @param {string} kind
 */
export const bar = (share, kind = "") => h("i", { class: `bar ${kind}`, "--share": Math.max(share, 0) });

/**
 * @param {string} kind
 * @param {string[]} columns
 * @param {HTMLElement[]} rows
 */
export const table = (kind, columns, rows) =>
  h(
    "table",
    { class: kind },
    h("thead", {}, h("tr", {}, ...columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, ...rows),
  );
