/** @import { Child } from "../core/dom.js" */
/** @import { Token, Tokenized } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { card, figures, h, note, redraw } from "../core/dom.js";
import { chip, count, counted, fixed, hex, money, percent } from "../core/format.js";
import { model } from "../core/model.js";
import { hasPromptIds, lastText } from "../core/request.js";
import { featured, select, sequence } from "../core/sequence.js";
import { notify, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { checkbox, labelled, textBox } from "../parts/controls.js";
import { TokenStrip } from "../parts/token-strip.js";
import { mergeTree } from "./merge-tree.js";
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
      text.from_template
        ? `${count(text.count - text.from_template)} yours, ${count(text.from_template)} added`
        : undefined,
    ],
    ["Characters a token", text.characters_per_token === null ? "–" : fixed(text.characters_per_token)],
    ["Of the context", percent(text.context_share), `of ${count(model.context)}`],
    text.cost_in !== null && ["Cost as input", money(text.cost_in)],
    text.cost_out !== null && ["Cost as output", money(text.cost_out)],
  ]);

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
        ? `Built from single characters by ${counted(merges.length, "merge")}, in the numbered order.`
        : whole,
    ),
  ];
}

/**
 * @param {string} title
 * @param {Tokenized} text
 */
const ownCounts = (title, text) =>
  figures([
    [title, counted(text.count - text.from_template, "token")],
    ["Characters a token", text.characters_per_token === null ? "–" : fixed(text.characters_per_token)],
    text.cost_in !== null && ["Cost as input", money(text.cost_in)],
    text.cost_out !== null && ["Cost as output", money(text.cost_out)],
  ]);

export class TokensView extends View {
  /** @type {Token | undefined} one of the second text, which is not part of the shared selection */
  #other;
  /** @type {Token[]} */
  #otherTokens = [];
  #strip = new TokenStrip("Tokens", "pieces", (position) => this.#pick(position));
  #replyStrip = new TokenStrip("Tokens of the reply", "pieces", (step) =>
    this.#pick(sequence.replyStart + step),
  );
  #replyCount = h("div");
  #reply = card("The reply", null, this.#replyStrip, this.#replyCount);
  #otherStrip = new TokenStrip("Tokens of the second text", "pieces", (index) => {
    this.#other = this.#otherTokens[index];
    notify();
  });
  #counts = new Answer((/** @type {Tokenized} */ text) => [counts(text)]);
  #second = new Answer((/** @type {Tokenized} */ text) => [ownCounts("This text", text)]);
  #first = new Answer((/** @type {Tokenized} */ text) => [ownCounts("Your prompt alone", text)]);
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
      "added by the template or the tokenizer",
    );
    this.columns(
      [
        card("As the model reads it", checkbox("ids", "Show ids"), this.#strip, legend, this.#counts),
        this.#reply,
        card(
          "A second text, to compare",
          null,
          textBox("compare", {
            rows: 1,
            dir: "auto",
            "aria-label": "Second text",
            placeholder: "The same in another language",
          }),
          this.#otherStrip,
          h("div", { class: "likes" }, this.#second, this.#first),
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

  /** @param {number} position */
  #pick(position) {
    this.#other = undefined;
    select(position);
  }

  /** @override */
  update() {
    const { prompt, reply, replyStart, tokens, error } = sequence;
    // Both texts are counted without a template, so that like stands against like.
    /** @param {string} text */
    const alone = (text) => (text && state.compare ? inspect("tokens", { prompt: text, ...prices() }) : "");
    this.#first.show(hasPromptIds(state.request) ? "" : alone(lastText(state.request)));
    this.#otherTokens = this.#second.show(alone(state.compare))?.tokens ?? [];
    const other = this.#other ? this.#otherTokens.indexOf(this.#other) : -1;
    this.#otherStrip.show(this.#otherTokens, other);

    const position = other < 0 ? featured() : -1;
    this.classList.toggle("with-ids", state.ids);
    this.#strip.show(prompt, position < replyStart ? position : -1);
    this.#counts.show(error ? "" : (this.call() ?? "Type a prompt to begin."));
    this.#reply.hidden = reply.length === 0;
    this.#replyStrip.show(tokens.slice(replyStart), Math.max(position - replyStart, -1));
    redraw(this.#replyCount, [reply.length], () => [figures([["Tokens", count(reply.length)]])]);
    const token = this.#otherTokens[other] ?? tokens[position];
    this.#anatomy.show(
      token ? inspect("tokens", { prompt: [token.id], merges: true }) : "No token is selected.",
    );
  }

  /** @override */
  call() {
    return sequence.fields && inspect("tokens", { ...sequence.fields, ...prices() });
  }
}

customElements.define("tokens-view", TokensView);
