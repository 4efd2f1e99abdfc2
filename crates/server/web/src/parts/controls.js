// Form controls, each bound to one value of the state.

/** @import { Properties } from "../core/dom.js" */
/** @import { State } from "../core/state.js" */
import { bound, h } from "../core/dom.js";
import { change, state } from "../core/state.js";

/** @typedef {keyof State} Name */

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const labelled = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {() => string} get
 * @param {(text: string) => void} set
 * @param {Properties} properties a text area has `rows`
 */
export function textInput(get, set, properties) {
  /** @type {HTMLInputElement | HTMLTextAreaElement} */
  const box = h(properties.rows ? "textarea" : "input", {
    spellcheck: "false",
    oninput: () => set(box.value),
    ...properties,
  });
  let shown = "";
  return bound(box, () => {
    // A box changes line ends, so its own value is no sure sign that it is behind.
    if (shown !== get() && box.value !== get() && !box.validity.badInput) box.value = get();
    shown = get();
  });
}

/**
 * @param {Name} name
 * @param {Properties} properties
 * @param {Partial<State>} more what else an edit changes
 */
export const textBox = (name, properties = {}, more = {}) =>
  textInput(
    () => String(state[name]),
    (text) => change({ [name]: text, ...more }),
    { name, ...properties },
  );

/**
 * @param {HTMLInputElement} input
 * @param {number} value
 */
export function showRange(input, value) {
  const [min, max] = [Number(input.min), Number(input.max)];
  input.value = String(value);
  input.style.setProperty("--share", String((input.valueAsNumber - min) / (max - min || 1)));
}

/**
 * @param {string} label
 * @param {{min: number, max: number, step?: number}} range
 * @param {() => number} get
 * @param {(value: number) => void} set
 */
export function rangeInput(label, range, get, set) {
  /** @type {HTMLInputElement} */
  const input = h("input", {
    type: "range",
    ...range,
    oninput: () => set(input.valueAsNumber),
    "aria-label": label,
  });
  const shown = h("b", { "aria-hidden": "true" });
  return bound(h("label", { class: "slider" }, h("span", {}, label), shown, input), () => {
    showRange(input, get());
    shown.textContent = String(get());
  });
}

/**
 * @param {Name} name
 * @param {string} label
 * @param {{min: number, max: number, value: () => number}} range
 */
export const slider = (name, label, { min, max, value }) =>
  rangeInput(label, { min, max }, value, (chosen) => change({ [name]: chosen }));

let groups = 0;

/**
 * One of a few values, side by side.
 * @template T
 * @param {string} label
 * @param {[T, string][]} options each a value and its words
 * @param {() => unknown} get
 * @param {(value: T) => void} set
 */
export function choices(label, options, get, set) {
  const name = `choices-${groups++}`;
  const inputs = options.map(([value]) => h("input", { type: "radio", name, onchange: () => set(value) }));
  const labels = inputs.map((input, index) => h("label", {}, input, options[index][1]));
  return bound(h("div", { class: "segmented", role: "radiogroup", "aria-label": label }, ...labels), () => {
    for (const [index, input] of inputs.entries()) input.checked = options[index][0] === get();
  });
}

/**
 * @param {Name} name
 * @param {string} label
 * @param {[string, string][]} options
 */
export const segmented = (name, label, options) =>
  choices(
    label,
    options,
    () => state[name],
    (value) => change({ [name]: value }),
  );

/**
 * @param {Name} name
 * @param {string} label
 */
export function checkbox(name, label) {
  /** @type {HTMLInputElement} */
  const input = h("input", { type: "checkbox", name, onchange: () => change({ [name]: input.checked }) });
  return bound(h("label", { class: "checkbox" }, input, label), () => {
    input.checked = state[name] === true;
  });
}

/**
 * @template T
 * @param {string} label
 * @param {[T, string][]} options
 * @param {() => unknown} get
 * @param {(value: T) => void} set
 */
export function menu(label, options, get, set) {
  const items = options.map(([value, words]) => h("option", { value: String(value) }, words));
  /** @type {HTMLSelectElement} */
  const select = h(
    "select",
    { "aria-label": label, onchange: () => set(options[select.selectedIndex][0]) },
    ...items,
  );
  return bound(select, () => {
    if (select.value !== String(get())) select.value = String(get());
  });
}
