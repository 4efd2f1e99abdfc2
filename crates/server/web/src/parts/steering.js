// The adapters and the control vectors that the server has loaded.

/** @import { Field } from "../core/types.js" */
import { h } from "../core/dom.js";
import { parsed } from "../core/json.js";
import { fieldNamed, model } from "../core/model.js";
import { defaultOf, inForce } from "../core/request.js";
import { state } from "../core/state.js";
import { labelled, rangeInput } from "./controls.js";
import { fieldInput, setField } from "./fields.js";

/** Other scales can be typed in the field `steer`. */
const RANGE = { min: -2, max: 2, step: 0.1 };

/** @returns {Record<string, number>} */
function scales() {
  const given = parsed(inForce(state.request, "steer") ?? "");
  return given?.constructor === Object ? given : {};
}

/**
 * @param {string} name
 * @param {number} scale
 */
function steer(name, scale) {
  const all = Object.entries({ ...scales(), [name]: scale }).filter(([, each]) => each !== 0);
  const text = JSON.stringify(Object.fromEntries(all));
  setField("steer", text === (defaultOf(state.request, "steer") ?? "{}") ? undefined : text);
}

export function steering() {
  const sliders = model.vectors.map((name) =>
    rangeInput(
      `steer ${name}`,
      RANGE,
      () => Number(scales()[name] ?? 0),
      (scale) => steer(name, scale),
    ),
  );
  const adapter =
    model.adapters.length > 0 &&
    labelled("adapter", fieldInput(/** @type {Field} */ (fieldNamed("adapter"))));
  return (adapter || sliders.length > 0) && h("div", { class: "sampler-controls" }, ...sliders, adapter);
}
