/** @import { Child } from "../core/dom.js" */
/** @import { Call, Patch } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { button, figures, h, note } from "../core/dom.js";
import { fixed, percent } from "../core/format.js";
import { model } from "../core/model.js";
import { asBody, editsOf } from "../core/request.js";
import { CHOICES, change, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { labelled, menu, textBox } from "../parts/controls.js";
import { heatMap } from "../parts/heat-map.js";

/**
 * @param {Patch} answer
 * @returns {Child[]}
 */
function restoration({ tokens, corrupt_tokens, layers, clean, corrupt, restored }) {
  const rows = Array.from({ length: model.layers }, (_, layer) => restored[layers.indexOf(layer)]);
  /** @param {number} logprob */
  const strength = (logprob) =>
    Math.max(-1, Math.min((logprob - corrupt) / (Math.abs(clean - corrupt) || 1), 1));
  /** @param {number} logprob */
  const inWords = (logprob) => `${percent(Math.exp(logprob))} (${fixed(logprob)})`;
  return [
    figures([
      ["After the clean text", percent(Math.exp(clean)), `log-probability ${fixed(clean)}`],
      ["After the corrupt text", percent(Math.exp(corrupt)), `log-probability ${fixed(corrupt)}`],
    ]),
    heatMap({
      name: "Patching by layer and position",
      by: "layer",
      rows: rows.map((row) => row?.map(strength)),
      tokens: tokens.map((token, at) =>
        token.id === corrupt_tokens[at].id
          ? token
          : { id: token.id, text: `${token.text}/${corrupt_tokens[at].text.trim()}` },
      ),
      value: (layer, position) => inWords(rows[layer][position]),
    }),
    h(
      "p",
      { class: "legend" },
      h("i", { class: "positive" }),
      "brings the answer back",
      h("i", { class: "negative" }),
      "makes it less likely",
    ),
  ];
}

/** Where in the model the difference between two texts decides an answer. */
export class Patching extends HTMLElement {
  /** @type {Call | null} what is being shown */
  call = null;
  #answer = new Answer(restoration, true);
  #run = button("Run the patches", () => change({ patch: true }));
  #details;

  constructor() {
    super();
    const unrun = { patch: false };
    const site = menu(
      "Site",
      CHOICES.site.map((name) => [name, name]),
      () => state.site,
      (name) => change({ site: name }),
    );
    this.#details = h(
      "details",
      { class: "card", ontoggle: () => !this.#isOpen() && change(unrun) },
      h("summary", {}, h("h3", {}, "Patching"), h("span", { class: "status" }, "Which layers carry a fact?")),
      note(
        "Each cell runs the corrupt text, with the clean text's activations put in at that one layer and position.",
      ),
      h(
        "div",
        { class: "row texts" },
        labelled("Clean text", textBox("clean", {}, unrun)),
        labelled("Corrupt text, of as many tokens", textBox("corrupt", {}, unrun)),
        labelled(
          "Answer",
          textBox("answer", { class: "mono", title: "A word needs the space before it" }, unrun),
        ),
      ),
      h("div", { class: "row" }, labelled("Site", site), this.#run),
      this.#answer,
    );
    this.append(this.#details);
  }

  /** @returns {boolean} */
  #isOpen() {
    return this.#details.open;
  }

  show() {
    const { patch, clean, corrupt, answer, site, request } = state;
    if (patch && !this.call) this.#details.open = true;
    this.#run.disabled = patch;
    this.call = patch
      ? inspect("patch", { clean, corrupt, answer, site, ...asBody(editsOf(request)) })
      : null;
    this.#answer.show(this.call ?? "");
  }
}

customElements.define("patch-map", Patching);
