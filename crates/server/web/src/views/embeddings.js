/** @import { Child } from "../core/dom.js" */
/** @import { Embeddings, Neighbors, Term, WordMap } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { bar, card, h, note, redraw, table } from "../core/dom.js";
import { chip, count, counted, fixed, percent } from "../core/format.js";
import { model } from "../core/model.js";
import { aboutSelection, featured, selectionAt, sequence } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { segmented, slider, textBox } from "../parts/controls.js";
import { pixels } from "../parts/pixels.js";
import { TokenStrip } from "../parts/token-strip.js";
import { callOf, View } from "./view.js";
import { wordMap } from "./word-map.js";

const depth = () => (state.depth < 0 ? model.layers : Math.min(state.depth, model.layers));

/**
 * Says which words are not tokens, so that their vectors are not taken for the model's own.
 * @param {Term[]} terms
 */
function splitWords(terms) {
  const split = terms.filter((term) => term.tokens.length > 1);
  const pieces = split.flatMap((term, index) => [index > 0 && ", ", ...term.tokens.map(chip)]);
  return split.length > 0 && note("A word of several tokens is their mean: ", ...pieces);
}

/** @param {Neighbors} answer */
function neighbors({ neighbors, terms }) {
  const rows = neighbors.map((neighbor) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, chip(neighbor)),
      h("td", { class: "bars" }, bar(neighbor.similarity)),
      h("td", {}, fixed(neighbor.similarity, 3)),
    ),
  );
  return [table("neighbors", ["Token", "Similarity", "Cosine"], rows), splitWords(terms)];
}

/**
 * @param {WordMap} answer
 * @returns {Child[]}
 */
function mapped(answer) {
  const [across, up] = answer.explained_variance.map(percent);
  return [
    wordMap(answer),
    note(`The two directions in which these words differ most hold ${across} and ${up} of their variance.`),
    splitWords(answer.words),
  ];
}

/**
 * @param {Embeddings} answer
 * @returns {Child[]}
 */
function vector({ vectors: [values] }) {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  // A few dimensions dwarf the rest, which a square root keeps visible.
  const strengths = values.map((value) => Math.sign(value) * Math.sqrt(Math.abs(value) / (largest || 1)));
  const first = values.slice(0, 5).map((value) => fixed(value, 3));
  return [
    pixels([strengths], "The vector's values", (_, at) => `Dimension ${at}: ${fixed(values[at], 4)}`),
    h(
      "p",
      { class: "values" },
      h("span", {}, `${first.join(", ")}, …`),
      h("span", {}, `largest ±${fixed(largest)}`),
    ),
  ];
}

export class EmbeddingsView extends View {
  #strip = new TokenStrip("Tokens", "run-on", (position) =>
    change({ ...selectionAt(position), near: "token" }),
  );
  #expression = textBox(
    "expression",
    { "aria-label": "Word or sum", class: "mono", placeholder: "king - man + woman" },
    { near: "sum" },
  );
  #token = h("p");
  #neighbors = new Answer(neighbors);
  #map = new Answer(mapped);
  #before = new Answer(vector);
  #after = new Answer(vector);
  #afterTitle = h("h4");

  constructor() {
    super(
      "Embeddings",
      `Each token becomes a list of ${count(model.hidden)} numbers. Tokens that are used alike lie close together.`,
    );
    const near = segmented("near", "Nearest to", [
      ["sum", "A sum"],
      ["token", "The selected token"],
    ]);
    this.columns(
      [
        card(
          "A map of words",
          null,
          textBox("words", {
            rows: 1,
            "aria-label": "Words to map",
            placeholder: "Words, with commas between",
          }),
          this.#map,
        ),
      ],
      [card("Nearest tokens", near, this.#expression, this.#token, this.#neighbors)],
    );
    this.append(
      card(
        "The selected token's vector",
        slider("depth", "Layers", { min: 1, max: model.layers, value: depth }),
        this.#strip,
        h(
          "div",
          { class: "vectors" },
          h("div", {}, h("h4", {}, "From the table: the same in every text"), this.#before),
          h("div", {}, this.#afterTitle, this.#after),
        ),
        h(
          "p",
          { class: "legend" },
          h("i", { class: "positive" }),
          "positive",
          h("i", { class: "negative" }),
          "negative",
        ),
      ),
    );
  }

  #neighborsCall() {
    const sum = state.expression;
    if (state.near === "sum")
      return sum.trim() ? inspect("neighbors", { prompt: sum }) : "Type a word, or a sum of words.";
    return aboutSelection(
      () => inspect("neighbors", { prompt: `#${sequence.tokens[featured()].id}` }),
      featured(),
    );
  }

  /** @override */
  update() {
    this.#strip.show(sequence.tokens, featured());
    const token = sequence.tokens[featured()];
    this.#expression.hidden = state.near !== "sum";
    this.#token.hidden = !this.#expression.hidden;
    redraw(this.#token, [token], () => [token && chip(token)]);
    this.#afterTitle.textContent = `After ${counted(depth(), "layer")}: shaped by the tokens before it`;
    const words = state.words
      .split(/[,\n]/)
      .map((word) => word.trim())
      .filter(Boolean);
    this.#neighbors.show(this.#neighborsCall());
    this.#map.show(
      words.length < 3
        ? "Type three words or more, with commas between."
        : inspect("embeddings", { words, project: 2 }),
    );
    /** @param {number} layer */
    const after = (layer) =>
      aboutSelection((fields) => inspect("embeddings", { ...fields, token: -1, layer }), featured());
    this.#before.show(after(0));
    this.#after.show(after(depth()));
  }

  /** @override */
  call() {
    return callOf(this.#neighborsCall());
  }
}

customElements.define("embeddings-view", EmbeddingsView);
