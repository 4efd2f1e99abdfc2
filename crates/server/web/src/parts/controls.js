// Form controls, each bound to one value of the state.

/** @import { Properties } from "../core/dom.js" */
/** @import { State } from "../core/state.js" */
import { h } from "../core/dom.js";
import { change, state, watch } from "../core/state.js";

/** @typedef {keyof State} Name */

/**
 * Keeps a control showing its value, which a link or another control may change.
 * @template T
 * @param {T} control
 * @param {() => void} show
 */
function bound(control, show) {
  watch(show);
  show();
  return control;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const labelled = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {Name} name
 * @param {Properties} properties a text area has `rows`
 * @param {Partial<State>} resets what an edit makes meaningless
 */
export function textBox(name, properties = {}, resets = {}) {
  const oninput = () => change({ [name]: box.value, ...resets });
  /** @type {HTMLInputElement | HTMLTextAreaElement} */
  const box = h(properties.rows ? "textarea" : "input", {
    spellcheck: "false",
    name,
    oninput,
    ...properties,
  });
  return bound(box, () => {
    if (box.value !== state[name] && !box.validity.badInput) box.value = String(state[name]);
  });
}

/**
 * @param {Name} name
 * @param {Properties} properties
 */
export function numberBox(name, properties) {
  const oninput = () => Number.isFinite(box.valueAsNumber) && change({ [name]: box.valueAsNumber });
  const show = () => {
    if (document.activeElement !== box) box.value = String(state[name]);
  };
  /** @type {HTMLInputElement} */
  const box = h("input", { type: "number", name, oninput, onblur: show, ...properties });
  return bound(box, show);
}

/**
 * @param {Name} name
 * @param {string} label
 * @param {{min: number, max: number, step?: number, off?: number, title?: string, value?: () => number}} range
 */
export function slider(name, label, { min, max, step = 1, off, title, value = () => Number(state[name]) }) {
  const oninput = () => change({ [name]: input.valueAsNumber });
  /** @type {HTMLInputElement} */
  const input = h("input", { type: "range", name, min, max, step, oninput, "aria-label": label });
  const shown = h("b", { "aria-hidden": "true" });
  const control = h("label", { class: "slider", title }, h("span", {}, label), shown, input);
  return bound(control, () => {
    input.value = String(value());
    input.style.setProperty("--share", String((input.valueAsNumber - min) / (max - min || 1)));
    shown.textContent = value() === off ? "off" : String(value());
    control.classList.toggle("off", value() === off);
  });
}

let groups = 0;

/**
 * One of a few values, side by side.
 * @param {Name} name
 * @param {string} label
 * @param {[string | boolean, string][]} options each a value and its words
 * @param {Partial<State>} resets
 */
export function segmented(name, label, options, resets = {}) {
  const group = `${name}-${groups++}`;
  const inputs = options.map(([value]) =>
    h("input", { type: "radio", name: group, onchange: () => change({ [name]: value, ...resets }) }),
  );
  const labels = inputs.map((input, index) => h("label", {}, input, options[index][1]));
  return bound(h("div", { class: "segmented", role: "radiogroup", "aria-label": label }, ...labels), () => {
    for (const [index, input] of inputs.entries()) input.checked = options[index][0] === state[name];
  });
}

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
 * @param {Name} name
 * @param {[number, string][]} options
 */
export function menu(name, options) {
  const items = options.map(([value, words]) => h("option", { value }, words));
  /** @type {HTMLSelectElement} */
  const select = h("select", { name, onchange: () => change({ [name]: Number(select.value) }) }, ...items);
  return bound(select, () => {
    if (select.value !== String(state[name])) select.value = String(state[name]);
  });
}
