// The request's fields, from the few that most people want to all of them.

/** @import { Field } from "../core/types.js" */
import { bound, h, note } from "../core/dom.js";
import { excerpt } from "../core/format.js";
import { fieldNamed, model, SCHEMA } from "../core/model.js";
import { inForce, settingsOf } from "../core/request.js";
import { state } from "../core/state.js";
import { choices, labelled } from "./controls.js";
import { fieldInput, fieldSlider, setField } from "./fields.js";
import { steering } from "./steering.js";

const ORDERS = ["default", "transformers", "llama.cpp"];

/** The fields that have a place of their own, or that the page sets. */
const APART = ["seed", "max_tokens", "ban", "trace"];

/** @param {string} name */
const field = (name) => /** @type {Field} */ (fieldNamed(name));

/** @param {HTMLElement[]} more */
export const samplerControls = (...more) =>
  h(
    "div",
    { class: "sampler-controls" },
    ...model.sliders.map((slider) => fieldSlider(field(slider.name), slider)),
    labelled("seed", fieldInput(field("seed"))),
    ...more,
    h(
      "div",
      { class: "field wide" },
      h("span", {}, "sampler_order"),
      choices(
        "sampler_order",
        ORDERS.map((order) => [JSON.stringify(order), order]),
        () => inForce(state.request, "sampler_order"),
        (text) => setField("sampler_order", text),
      ),
    ),
  );

/**
 * @param {string} title
 * @param {Field[]} fields
 */
function group(title, fields) {
  const set = h("span", { class: "status" });
  bound(set, () => {
    set.textContent = fields.flatMap(({ name }) => (name in state.request ? [name] : [])).join(", ");
  });
  /** @param {Field} each */
  const row = (each) => h("label", {}, h("code", {}, each.name), fieldInput(each), h("small", {}, each.help));
  const list = h("div", { class: "field-list" });
  const ontoggle = () => list.childElementCount || list.append(...fields.map(row));
  return h("details", { ontoggle }, h("summary", {}, title, set), list);
}

function otherFields() {
  const fields = model.fields.filter(
    ({ name }) => !APART.includes(name) && !model.sliders.some((it) => it.name === name),
  );
  const titles = [...new Set(fields.map((each) => each.group))];
  return h(
    "div",
    { class: "groups" },
    h("h4", {}, "Every other field"),
    ...titles.map((title) =>
      group(
        title,
        fields.filter((each) => each.group === title),
      ),
    ),
  );
}

export function settingsCard() {
  const set = h("span", { class: "status" });
  bound(set, () => {
    const listed = Object.entries(settingsOf(state.request));
    set.textContent = listed
      .map(([name, text]) => (text.length > 20 ? name : `${name} ${excerpt(text, 20)}`))
      .join(" · ");
  });
  return h(
    "details",
    { class: "card settings" },
    h("summary", {}, h("h3", {}, "Settings, schema and bans"), set),
    note("Generate makes a branch with them. Every branch keeps its own."),
    samplerControls(labelled("max_tokens", fieldInput(field("max_tokens")))),
    h(
      "div",
      { class: "row top" },
      labelled("JSON Schema", fieldInput(SCHEMA)),
      labelled("Banned strings, one a line", fieldInput(field("ban"))),
    ),
    steering(),
    otherFields(),
  );
}
