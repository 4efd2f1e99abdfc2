/** @import { Child } from "../core/dom.js" */
/** @import { Embeddings, Neighbors, Term, WordMap } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { bar, card, h, note, table } from "../core/dom.js";
import { chip, count, counted, fixed, percent } from "../core/format.js";
import { allTokens, featured, model } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { slider, textBox } from "../parts/controls.js";
import { pixels } from "../parts/pixels.js";
import { TokenStrip } from "../parts/token-strip.js";
import { aboutSelection, callOf, View } from "./view.js";

const depth = () => (state.depth < 0 ? model.layers : state.depth);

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
function wordMap({ words, vectors, explained_variance: [across, up] }) {
  /** @param {number} axis */
  const places = (axis) => {
    const values = vectors.map((vector) => vector[axis]);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return values.map((value) => (most > least ? (value - least) / (most - least) : 0.5));
  };
  const [xs, ys] = [places(0), places(1)];
  const points = words.map(({ text }, index) =>
    h(
      "li",
      {
        "--x": xs[index],
        "--y": ys[index],
        title: vectors[index].map((value) => fixed(value, 3)).join(", "),
      },
      h("span", {}, text.trim()),
    ),
  );
  const map = h("ul", { class: "word-map", "aria-label": "Words on the map" }, ...points);
  new ResizeObserver(() => spreadLabels(map)).observe(map);
  return [
    map,
    note(
      `The two directions in which these words differ most hold ${percent(across)} and ${percent(up)} of their variance.`,
    ),
    splitWords(words),
  ];
}

/**
 * Moves each label to the nearest place by its point where it covers no other.
 * @param {HTMLElement} map
 */
function spreadLabels(map) {
  const frame = map.getBoundingClientRect();
  const points = [...map.children].map((point) => point.getBoundingClientRect());
  const labels = [...map.querySelectorAll("span")];
  const sizes = labels.map((label) => label.getBoundingClientRect());
  const taken = [...points];
  /** @param {DOMRect} a */
  const isFree = (a) =>
    a.left >= frame.left - 40 &&
    a.right <= frame.right + 40 &&
    taken.every((b) => a.left >= b.right || b.left >= a.right || a.top >= b.bottom || b.top >= a.bottom);
  for (const [index, label] of labels.entries()) {
    const [point, { width, height }] = [points[index], sizes[index]];
    const places = [0, -0.6, 0.6, -1.2, 1.2, -1.8, 1.8].flatMap((lines) => {
      const y = point.y + point.height / 2 + (lines - 0.5) * height;
      return [point.right, point.left - width].map((x) => new DOMRect(x, y, width, height));
    });
    const place = places.find(isFree) ?? places[0];
    taken.push(place);
    label.style.translate = `${place.x - point.x}px ${place.y - point.y}px`;
  }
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
  #strip = new TokenStrip("Tokens", "run-on", (token) => change({ token, expression: "" }));
  #expression = textBox("expression", { "aria-label": "Word or sum", class: "mono" });
  #neighbors = new Answer(neighbors);
  #map = new Answer(wordMap);
  #before = new Answer(vector);
  #after = new Answer(vector);
  #afterTitle = h("h4");

  constructor() {
    super(
      "Embeddings",
      `Each token becomes a list of ${count(model.hidden)} numbers. Tokens that are used alike lie close together.`,
    );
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
      [card("Nearest tokens", null, this.#expression, this.#neighbors)],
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
    if (state.expression.trim()) return inspect("neighbors", { prompt: state.expression });
    return aboutSelection(() => inspect("neighbors", { prompt: `#${allTokens()[featured()].id}` }));
  }

  /** @override */
  update() {
    this.#strip.show(allTokens(), featured());
    const token = allTokens()[featured()];
    this.#expression.placeholder = token
      ? `The selected token, ${JSON.stringify(token.text)}`
      : "king - man + woman";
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
