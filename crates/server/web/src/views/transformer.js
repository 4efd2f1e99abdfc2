/** @import { Child } from "../core/dom.js" */
/** @import { Attention, Call, Lens, Token } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { card, h, note, table } from "../core/dom.js";
import { chip, label, percent } from "../core/format.js";
import { model, selected } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { checkbox, labelled, menu, slider } from "../parts/controls.js";
import { pixels } from "../parts/pixels.js";
import { aboutSelection, callOf, selectionStrip, showSelection, View } from "./view.js";

/** Past this many columns their labels would run together. */
const MAX_LABELS = 64;

/** @param {number} layer */
const isRecurrent = (layer) => model.recurrent_layers.includes(layer);

const allLayers = () => [...Array(model.layers).keys()];

/** The chosen layer, or the next one that has attention weights. */
function layer() {
  const chosen = state.layer < 0 ? Math.floor(model.layers * 0.6) : state.layer;
  const attending = allLayers().filter((index) => !isRecurrent(index));
  return attending.find((index) => index >= chosen) ?? attending[attending.length - 1];
}

/** The first token attends to nothing but itself. */
const skipFirst = () => state.skip_first && selected() > 0;

const heads = () => (state.head < 0 ? { mean: true } : { head: state.head });

/** @param {Call["body"]} choice */
const attention = (choice) =>
  aboutSelection((fields) => inspect("attention", { ...fields, skip_first: skipFirst(), ...choice }));

/**
 * Weights with a row for each layer or head, and a column for each token.
 * @param {"layer" | "head"} name
 * @param {number[][]} rows
 * @param {Token[]} [tokens] to label the columns with
 */
function heatMap(name, rows, tokens) {
  const strengths = rows.map((row) => row.map(Math.sqrt));
  /** @type {(row: number, key: number) => string} */
  const describe = (row, key) =>
    name === "layer" && isRecurrent(row)
      ? `layer ${row} keeps a state, and has no attention weights`
      : `${name} ${row}, ${tokens ? label(tokens[key]) : key}: ${percent(rows[row][key])}`;
  const every = Math.ceil(rows.length / 10);
  const labelled = tokens && tokens.length <= MAX_LABELS;
  return h(
    "div",
    {
      class: `heat-map by-${name}`,
      "--rows": rows.length,
      "--columns": rows[0].length,
      "data-sparse": labelled,
    },
    h(
      "div",
      { class: "rows", "aria-hidden": "true" },
      ...rows.map((_, row) => h("span", {}, row % every === 0 && String(row))),
    ),
    h(
      "div",
      { class: "grid" },
      pixels(strengths, `Attention by ${name}`, describe, (row) => change({ [name]: row })),
    ),
    labelled &&
      h(
        "div",
        { class: "keys", "aria-hidden": "true" },
        ...tokens.map((token) => h("span", {}, label(token))),
      ),
  );
}

/**
 * @param {Lens} answer
 * @returns {Child[]}
 */
function lens({ layers }) {
  const final = layers[layers.length - 1].top[0];
  const rows = layers.map(({ top }, index) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, String(index)),
      ...top.map((guess) =>
        h(
          "td",
          { class: guess.id === final.id && "final", "--share": guess.probability },
          h(
            "div",
            {},
            h("code", { title: label(guess) }, label(guess)),
            h("small", {}, percent(guess.probability)),
          ),
        ),
      ),
    ),
  );
  return [
    note("What would come next if the model stopped at each layer. It ends on ", chip(final), "."),
    table("lens", ["Layer", "First", "Second", "Third"], rows),
  ];
}

export class TransformerView extends View {
  #strip = selectionStrip("plain");
  /** @type {number[]} */
  #weights = [];
  #strongest = new Answer((/** @type {Attention} */ { tokens, weights: [[weights]] }) => {
    this.#weights = weights;
    this.#tint();
    const keys = [...weights.keys()].sort((a, b) => weights[b] - weights[a]).slice(0, 5);
    const items = keys.map((key) => h("li", {}, chip(tokens[key]), h("span", {}, percent(weights[key]))));
    return [h("ol", { class: "strongest", "aria-label": "Strongest weights" }, ...items)];
  });
  #byLayer = new Answer((/** @type {Attention} */ { tokens, layers, weights }) => [
    heatMap(
      "layer",
      allLayers().map((index) => weights[layers.indexOf(index)]?.[0] ?? tokens.map(() => 0)),
      tokens,
    ),
  ]);
  #byHead = new Answer((/** @type {Attention} */ { tokens, weights: [rows] }) => [
    heatMap("head", rows, tokens),
  ]);
  #lens = new Answer(lens);
  #headsTitle = h("h4");

  constructor() {
    super(
      "Transformer",
      "In every layer a token gathers from the tokens before it, and its guess at the next one sharpens.",
    );
    /** @type {[number, string][]} */
    const each = Array.from({ length: model.heads }, (_, head) => [head, `Head ${head}`]);
    const tools = h(
      "div",
      { class: "row" },
      slider("layer", "Layer", { min: 0, max: model.layers - 1, value: layer }),
      labelled("Head", menu("head", [[-1, "Mean of all"], ...each])),
      checkbox("skip_first", "Leave out the first token"),
    );
    this.columns(
      [
        card("What the selected token attends to", null, tools, this.#strip, this.#strongest),
        card(
          "Heat map",
          note("Click a row to choose it"),
          h("h4", {}, "Every layer"),
          this.#byLayer,
          this.#headsTitle,
          this.#byHead,
          note("Heads park spare attention on the first token. Leaving it out scales the rest to 100%."),
        ),
      ],
      [card("Logit lens", null, this.#lens)],
    );
  }

  #tint() {
    const weights = this.#weights;
    const largest = weights.reduce((most, weight) => Math.max(most, weight), 0);
    this.#strip.tint(
      weights.map((weight) => Math.sqrt(weight / (largest || 1))),
      (key) => percent(weights[key]),
    );
  }

  /** @override */
  update() {
    showSelection(this.#strip);
    this.#tint();
    this.#headsTitle.textContent = `Every head of layer ${layer()}`;
    this.style.setProperty("--layer", String(layer()));
    this.style.setProperty("--head", String(state.head));
    this.#strongest.show(attention({ layer: layer(), ...heads() }));
    this.#byLayer.show(attention(heads()));
    this.#byHead.show(attention({ layer: layer() }));
    this.#lens.show(aboutSelection((fields) => inspect("lens", { ...fields, top: 3 })));
  }

  /** @override */
  call() {
    return callOf(attention({ layer: layer(), ...heads() }));
  }
}

customElements.define("transformer-view", TransformerView);
