import { h } from "../core/dom.js";
import { labelled, numberBox, segmented, slider } from "./controls.js";

/** @type {[import("./controls.js").Name, string, number, number, number, number | undefined][]} */
const SLIDERS = [
  ["temperature", "Divides the logits; 0 always takes the likeliest token", 0, 2.5, 0.05, undefined],
  ["top_k", "Keeps the k likeliest tokens", 0, 100, 1, 0],
  ["top_p", "Keeps the fewest tokens whose probability reaches p", 0, 1, 0.01, 1],
  ["min_p", "Keeps tokens at least this share as likely as the leader", 0, 1, 0.01, 0],
  ["typical_p", "Keeps the tokens whose surprise is nearest the entropy", 0.05, 1, 0.01, 1],
  ["top_n_sigma", "Keeps logits within this many standard deviations of the leader", 0, 5, 0.1, 0],
  ["repetition_penalty", "Scales down tokens that have already appeared", 1, 2, 0.01, 1],
];

/** The sampler's settings. */
export const samplerControls = () =>
  h(
    "div",
    { class: "sampler-controls" },
    ...SLIDERS.map(([name, title, min, max, step, off]) =>
      slider(name, name, { title, min, max, step, off }),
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
