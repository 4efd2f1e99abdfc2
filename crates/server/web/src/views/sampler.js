/** @import { Step } from "../core/types.js" */
import { inspect, post } from "../core/api.js";
import { button, card, h, note } from "../core/dom.js";
import { model, samplerFields } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { labelled, segmented, textBox } from "../parts/controls.js";
import { samplerControls } from "../parts/sampler-controls.js";
import { candidates, draw, funnel, spread } from "../parts/step.js";
import { aboutSelection, callOf, selectionStrip, showSelection, View } from "./view.js";

const ROWS = 11;
/** More than are listed, so that the line of the draw usually has all its parts. */
const CANDIDATES = 100;

const settings = () => ({ ...samplerFields(), trace: CANDIDATES });

const corpusCall = () =>
  inspect("next", {
    corpus: state.corpus || model.example_corpus,
    prompt: state.corpus_prompt,
    ...settings(),
  });

/**
 * Appends drawn words to the sandbox's text, each with the next seed.
 * @param {number} words
 */
async function write(words) {
  for (let left = words; left > 0; left--) {
    const before = JSON.stringify(corpusCall());
    // The answer on the page shows the same failure.
    const step = /** @type {Step | null} */ (await post(corpusCall()).catch(() => null));
    if (!step || before !== JSON.stringify(corpusCall())) return;
    change({ corpus_prompt: state.corpus_prompt + step.token.text, seed: state.seed + 1 });
  }
}

export class SamplerView extends View {
  #strip = selectionStrip("run-on");
  #sources = {
    model: h("div", {}, this.#strip, note("The candidates are for the token after the selected one.")),
    corpus: h(
      "div",
      { class: "stack" },
      labelled(
        "Corpus: a word's logit is the logarithm of how often it follows the last one",
        textBox("corpus", { rows: 3, class: "corpus", placeholder: model.example_corpus }),
      ),
      labelled("Text so far", textBox("corpus_prompt", { rows: 1 })),
      h(
        "div",
        { class: "row" },
        button("Write a word", () => write(1)),
        button("Write twenty", () => write(20)),
        note("At temperature 0 it soon goes round in a circle."),
      ),
    ),
    logits: labelled("Tokens and their logits", textBox("logits", { class: "mono" })),
  };
  #step = new Answer((/** @type {Step} */ step, { body }) => [
    card("Candidates", null, candidates(step, ROWS)),
    h(
      "div",
      { class: "stack" },
      card(
        "Stages",
        null,
        spread(step),
        funnel(step, "corpus" in body || "logits" in body ? undefined : model.vocab),
      ),
      card("The draw", null, draw(step)),
    ),
  ]);

  constructor() {
    super(
      "Sampler",
      "The model scores every token. The sampler reshapes those scores, removes some, and draws one.",
    );
    const source = segmented("source", "Where the logits come from", [
      ["model", "Model"],
      ["corpus", "Word counts"],
      ["logits", "Typed logits"],
    ]);
    this.columns(
      [card("Logits from", source, ...Object.values(this.#sources)), this.#step],
      [card("Settings", null, samplerControls())],
    );
  }

  #shown() {
    if (state.source === "corpus") return corpusCall();
    if (state.source === "logits") return inspect("next", { logits: state.logits, ...settings() });
    return aboutSelection((fields) => inspect("next", { ...fields, ...settings() }));
  }

  /** @override */
  update() {
    for (const [name, source] of Object.entries(this.#sources)) source.hidden = name !== state.source;
    showSelection(this.#strip);
    this.#step.show(this.#shown());
  }

  /** @override */
  call() {
    return callOf(this.#shown());
  }
}

customElements.define("sampler-view", SamplerView);
