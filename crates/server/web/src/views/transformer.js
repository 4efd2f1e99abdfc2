/** @import { Child } from "../core/dom.js" */
/** @import { Attention, Fields, Lens, Token } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { card, h, note, redraw, table } from "../core/dom.js";
import { chip, label, percent } from "../core/format.js";
import { model } from "../core/model.js";
import { aboutSelection, select, selected, sequence } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { checkbox, labelled, menu, slider } from "../parts/controls.js";
import { heatMap, isRecurrent } from "../parts/heat-map.js";
import { TokenStrip } from "../parts/token-strip.js";
import { headSwitches } from "./head-switches.js";
import { Patching } from "./patching.js";
import { callOf, View } from "./view.js";

const allLayers = () => [...Array(model.layers).keys()];

/** The chosen layer, or the next one that has attention weights. */
function layer() {
  const chosen = state.layer < 0 ? Math.floor(model.layers * 0.6) : state.layer;
  const attending = allLayers().filter((index) => !isRecurrent(index));
  return attending.find((index) => index >= chosen) ?? attending[attending.length - 1];
}

/** The first token attends to nothing but itself. */
const skipFirst = () => state.skip_first && selected() > 0;

/** Another model may have had more. */
const head = () => (state.head < model.heads ? state.head : -1);

const heads = () => (head() < 0 ? { mean: true } : { head: head() });

/** @param {Fields} choice */
const attention = (choice) =>
  aboutSelection((fields) => inspect("attention", { ...fields, skip_first: skipFirst(), ...choice }));

/**
 * @param {"layer" | "head"} by
 * @param {(number[] | undefined)[]} weights
 * @param {Token[]} tokens
 */
const attentionMap = (by, weights, tokens) =>
  heatMap({
    name: `Attention by ${by}`,
    by,
    rows: weights.map((row) => row?.map(Math.sqrt)),
    tokens,
    value: (row, key) => percent(weights[row]?.[key] ?? 0),
    choose: (row) => change({ [by]: row }),
  });

const recurrentLegend = () =>
  model.recurrent_layers.length > 0 &&
  h(
    "p",
    { class: "legend" },
    h("i", { class: "recurrent" }),
    "a recurrent layer: it keeps a state, and has no attention weights",
  );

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
      h(
        "th",
        {
          scope: "row",
          class: isRecurrent(index) && "recurrent",
          title: isRecurrent(index) && "A recurrent layer",
        },
        String(index),
      ),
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
  #strip = new TokenStrip("Tokens", "plain", select);
  #strongest = new Answer((/** @type {Attention} */ { tokens, weights: [[weights]] }) => {
    const keys = [...weights.keys()].sort((a, b) => weights[b] - weights[a]).slice(0, 5);
    const items = keys.map((key) => h("li", {}, chip(tokens[key]), h("span", {}, percent(weights[key]))));
    return [h("ol", { class: "strongest", "aria-label": "Strongest weights" }, ...items)];
  });
  #byLayer = new Answer((/** @type {Attention} */ { tokens, layers, weights }) => [
    attentionMap(
      "layer",
      allLayers().map((index) => weights[layers.indexOf(index)]?.[0]),
      tokens,
    ),
    recurrentLegend(),
  ]);
  #byHead = new Answer((/** @type {Attention} */ { tokens, weights: [rows] }) => [
    attentionMap("head", rows, tokens),
  ]);
  #lens = new Answer(lens);
  #switches = h("div", { class: "edits" });
  #patching = new Patching();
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
      labelled(
        "Head",
        menu("Head", [[-1, "Mean of all"], ...each], head, (head) => change({ head })),
      ),
      checkbox("skip_first", "Leave out the first token"),
    );
    this.columns(
      [
        card("What the selected token attends to", null, tools, this.#strip, this.#strongest, this.#switches),
        card(
          "Heat map",
          note("Click a row to choose it"),
          h("h4", {}, "Every layer"),
          this.#byLayer,
          this.#headsTitle,
          this.#byHead,
          note("Heads park spare attention on the first token. Leaving it out scales the rest to 100%."),
        ),
        this.#patching,
      ],
      [card("Logit lens", null, this.#lens)],
    );
  }

  /** @override */
  update() {
    this.#strip.show(sequence.tokens, selected());
    this.#headsTitle.textContent = `Every head of layer ${layer()}`;
    this.style.setProperty("--layer", String(layer()));
    this.style.setProperty("--head", String(head()));
    const weights = this.#strongest.show(attention({ layer: layer(), ...heads() }))?.weights[0][0] ?? [];
    const largest = weights.reduce((most, weight) => Math.max(most, weight), 0);
    this.#strip.tint(
      weights.map((weight) => Math.sqrt(weight / (largest || 1))),
      weights.map(percent),
    );
    redraw(this.#switches, [state.request, layer(), head(), sequence.branch], () =>
      headSwitches(layer(), head()),
    );
    this.#patching.show();
    this.#byLayer.show(attention(heads()));
    this.#byHead.show(attention({ layer: layer() }));
    this.#lens.show(aboutSelection((fields) => inspect("lens", { ...fields, top: 3 })));
  }

  /** @override */
  call() {
    return this.#patching.call ?? callOf(attention({ layer: layer(), ...heads() }));
  }
}

customElements.define("transformer-view", TransformerView);
