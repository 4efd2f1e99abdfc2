/** @import { Child } from "../core/dom.js" */
/** @import { Token, Tokenized } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { card, figures, h, note } from "../core/dom.js";
import { chip, count, counted, fixed, hex, money, percent } from "../core/format.js";
import { allTokens, featured, model, promptFields, sequence } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { checkbox, labelled, textBox } from "../parts/controls.js";
import { TokenStrip } from "../parts/token-strip.js";
import { View } from "./view.js";

/** @param {string} text */
const price = (text) => (text === "" ? undefined : Number(text));

const prices = () => ({ price_in: price(state.price_in), price_out: price(state.price_out) });

/** @param {Tokenized} text */
const counts = (text) =>
  figures([
    [
      "Tokens",
      count(text.count),
      text.from_template ? `${count(text.from_template)} from the template` : undefined,
    ],
    ["Characters a token", text.characters_per_token === null ? "–" : fixed(text.characters_per_token)],
    ["Of the context", percent(text.context_share), `of ${count(model.context)}`],
    text.cost_in !== null && ["Cost as input", money(text.cost_in)],
    text.cost_out !== null && ["Cost as output", money(text.cost_out)],
  ]);

/**
 * A token above the two that were merged to make it, and so on down to single characters.
 * @param {Token} token
 * @param {NonNullable<Token["merges"]>} merges in the order in which they were made
 */
function mergeTree(token, merges) {
  const unused = new Set(merges.keys());
  /** @type {(part: Token, before: number) => HTMLElement} */
  const node = (part, before) => {
    const made = merges.findLastIndex(
      ({ joined }, at) => at < before && unused.has(at) && joined.id === part.id,
    );
    if (made < 0) return h("li", {}, chip(part));
    unused.delete(made);
    // Of two equal merges the left was made first, so the right is looked up first.
    const [right, left] = [node(merges[made].right, made), node(merges[made].left, made)];
    return h("li", {}, h("span", {}, chip(part), h("sup", {}, String(made + 1))), h("ul", {}, left, right));
  };
  return h("ul", { class: "merges", tabindex: 0, "aria-label": "Merges" }, node(token, merges.length));
}

/**
 * @param {Tokenized} answer
 * @returns {Child[]}
 */
function anatomy({ tokens: [token] }) {
  const { bytes = [], merges = [] } = token;
  const whole = token.special
    ? "A control token. It is looked up whole, and no merge makes it."
    : "No merge makes this token: it is a single character or byte, or is looked up whole.";
  return [
    h("p", { class: "specimen" }, chip(token)),
    figures([
      ["Id", String(token.id)],
      ["Bytes", hex(bytes)],
    ]),
    merges.length > 0 && mergeTree(token, merges),
    note(
      merges.length > 0
        ? `Built from the bottom up by ${counted(merges.length, "merge")}, in the numbered order.`
        : whole,
    ),
  ];
}

export class TokensView extends View {
  /** A token of the second text, which is not part of the shared selection. */
  #other = -1;
  /** @type {Token[]} */
  #otherTokens = [];
  #strip = new TokenStrip("Tokens", "pieces", (token) => this.#pick(-1, token));
  #otherStrip = new TokenStrip("Tokens of the second text", "pieces", (other) =>
    this.#pick(other, state.token),
  );
  #counts = new Answer((/** @type {Tokenized} */ text) => [counts(text)]);
  #comparison = new Answer((/** @type {Tokenized} */ text) => {
    this.#otherTokens = text.tokens;
    this.#other = -1;
    queueMicrotask(() => this.update());
    return [this.#otherStrip, counts(text)];
  });
  #anatomy = new Answer(anatomy);

  constructor() {
    super(
      "Tokens",
      "The model never sees letters. Text is cut into pieces from a fixed vocabulary, and each becomes a number.",
    );
    const priceBox = { type: "number", min: 0, step: "any", placeholder: "0.00" };
    const legend = h(
      "p",
      { class: "legend" },
      h("i", { class: "own" }),
      "your text",
      h("i", { class: "template" }),
      "added by the template",
    );
    this.columns(
      [
        card("As the model reads it", checkbox("ids", "Show ids"), this.#strip, legend, this.#counts),
        card(
          "A second text, to compare",
          null,
          textBox("compare", {
            rows: 1,
            dir: "auto",
            "aria-label": "Second text",
            placeholder: "The same in another language",
          }),
          this.#comparison,
        ),
      ],
      [
        card("The selected token", null, this.#anatomy),
        card(
          "Prices, a million tokens",
          null,
          h(
            "div",
            { class: "row" },
            labelled("Input", textBox("price_in", priceBox)),
            labelled("Output", textBox("price_out", priceBox)),
          ),
        ),
      ],
    );
  }

  /**
   * @param {number} other
   * @param {number} token
   */
  #pick(other, token) {
    this.#other = other;
    change({ token });
  }

  /** @override */
  update() {
    const position = featured();
    const token = this.#otherTokens[this.#other] ?? allTokens()[position];
    this.classList.toggle("with-ids", state.ids);
    this.#strip.show(
      position < sequence.prompt.length ? sequence.prompt : allTokens(),
      this.#other < 0 ? position : -1,
    );
    this.#otherStrip.show(this.#otherTokens, this.#other);
    this.#counts.show(this.call());
    this.#comparison.show(inspect("tokens", { prompt: state.compare, ...prices() }));
    this.#anatomy.show(
      token ? inspect("tokens", { prompt: [token.id], merges: true }) : "Type a prompt to begin.",
    );
  }

  /** @override */
  call() {
    return inspect("tokens", { ...promptFields(), ...prices() });
  }
}

customElements.define("tokens-view", TokensView);
