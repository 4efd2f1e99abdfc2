// A control for each field of the editor's request, built from the engine's description of that field.

/** @import { Field, Slider } from "../core/types.js" */
import { bound, h } from "../core/dom.js";
import { parsed } from "../core/json.js";
import { model } from "../core/model.js";
import { defaultOf, inForce, seeded, withFields } from "../core/request.js";
import { change, notify, state } from "../core/state.js";
import { showRange } from "./controls.js";

/**
 * @param {string} name
 * @param {string | undefined} text JSON, or nothing to leave the field out
 */
export const setField = (name, text) =>
  change({ request: seeded(withFields(state.request, { [name]: text })) }, `field ${name}`);

/** @param {string} typed */
function numberText(typed) {
  const text = typed
    .trim()
    .replace("−", "-")
    .replace(/^([+-]?0?),(\d+)$|^([+-]?\d+),(\d\d?)$/, "$1$3.$2$4");
  if (typeof parsed(text) === "number") return text;
  if (/^[+-]?\d+$/.test(text)) return String(BigInt(text));
  return /^[+-]?[\d.]+$/.test(text) && Number.isFinite(Number(text)) ? String(Number(text)) : undefined;
}

/**
 * Space around a banned string is dropped, as in a ban file: unseen, it would let the word through.
 * @param {Field} field
 * @param {string} typed
 */
const linesOf = ({ group }, typed) =>
  typed
    .split(/[\r\n\ufeff]/)
    .map((line) => (group === "Bans" ? line.trim() : line))
    .filter(Boolean);

/**
 * The JSON for what was typed. Text that is not of the field's kind stays a string, which the server refuses by name.
 * @param {Field} field
 * @param {string} typed
 */
function toJson(field, typed) {
  if (!(field.kind === "text" ? typed : typed.trim())) return undefined;
  const [value, asString] = [parsed(typed), JSON.stringify(typed)];
  switch (field.kind) {
    case "integer":
    case "number":
      return numberText(typed) ?? asString;
    case "texts": {
      const isList = Array.isArray(value) && value.every((item) => typeof item === "string");
      return JSON.stringify(isList ? value : linesOf(field, typed));
    }
    case "token_ids":
      return `[${(typed.match(/[^\s,[\]]+/g) ?? []).map((id) => numberText(id) ?? JSON.stringify(id))}]`;
    case "bool":
    case "json":
      return value === undefined ? asString : typed.trim();
    default:
      return asString;
  }
}

/**
 * @param {Field} field
 * @param {string} json
 */
function toTyped(field, json = '""') {
  const value = JSON.parse(json);
  if (typeof value === "string") return value;
  if (field.kind === "token_ids" && Array.isArray(value)) return value.join(", ");
  // A list that lines cannot spell, or whose spaces would not be seen, is shown as JSON.
  const lines = field.kind === "texts" && Array.isArray(value) ? value.join("\n") : json;
  return toJson(field, lines) === JSON.stringify(value) && !/^\s|\s$/m.test(lines) ? lines : json;
}

/**
 * The control alone. Left empty, it shows the default that is then in force.
 * @param {Field} field
 */
export function fieldInput(field) {
  const { name, kind } = field;
  const oninput = () => setField(name, toJson(field, input.value));
  const adapters = name === "adapter" ? ["none", ...model.adapters] : undefined;
  const words = kind === "bool" ? ["true", "false"] : (adapters ?? field.words);
  const unset = h("option", { value: "" });
  const common = { name, oninput, onblur: notify, spellcheck: "false", title: field.help };
  /** @type {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} */
  const input =
    words.length > 0
      ? h(
          "select",
          { name, onchange: oninput, title: field.help },
          unset,
          ...words.map((word) => h("option", {}, word)),
        )
      : kind === "integer" || kind === "number"
        ? h("input", { ...common, autocomplete: "off" })
        : h("textarea", { ...common, rows: 1, class: "mono" });
  return bound(input, () => {
    const usual = defaultOf(state.request, name);
    const hint = ["[]", "{}", undefined].includes(usual) ? "" : toTyped(field, usual);
    input.setAttribute("placeholder", hint);
    unset.textContent = hint ? `default (${hint})` : "default";
    const [meant, json] = [toJson(field, input.value), state.request[name]];
    // A seed of -1 has been drawn, but may be the start of -12.
    const isBeingTyped =
      document.activeElement === input && (meant === json || (name === "seed" && (meant ?? "-1") === "-1"));
    if (!isBeingTyped && input.value !== toTyped(field, json)) input.value = toTyped(field, json);
  });
}

/**
 * A slider for the usual range, beside a box for any exact value.
 * @param {Field} field
 * @param {Slider} slider
 */
export function fieldSlider(field, { name, range, default: off }) {
  /** @type {HTMLInputElement} */
  const input = h("input", {
    type: "range",
    name,
    ...range,
    "aria-label": name,
    oninput: () => setField(name, input.value),
  });
  const box = fieldInput(field);
  box.setAttribute("aria-label", `${name}, exactly`);
  const control = h("div", { class: "slider", title: field.help }, h("span", {}, name), box, input);
  return bound(control, () => {
    const value = Number(inForce(state.request, name));
    showRange(input, value);
    // A temperature of 1 changes nothing, but nobody calls it off.
    control.classList.toggle("off", value === off && name !== "temperature");
  });
}
