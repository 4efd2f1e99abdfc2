import { h } from "../core/dom.js";
import { model } from "../core/sequence.js";
import { labelled, numberBox, segmented, slider } from "./controls.js";

/** The sampler's settings. */
export const samplerControls = () =>
  h(
    "div",
    { class: "sampler-controls" },
    ...model.sliders.map(({ name, help, range, default: off }) =>
      // A temperature of 1 changes nothing, but nobody calls it off.
      slider(name, name, { title: help, ...range, off: name === "temperature" ? undefined : off }),
    ),
    labelled("seed", numberBox("seed", { min: 0 })),
    h(
      "div",
      { class: "field wide" },
      h("span", {}, "sampler_order"),
      segmented("sampler_order", "sampler_order", [
        ["default", "default"],
        ["transformers", "transformers"],
        ["llama.cpp", "llama.cpp"],
      ]),
    ),
  );
