/** @import { Call, Step } from "../core/types.js" */
import { inspect, post } from "../core/api.js";
import { idsOf } from "../core/branch.js";
import { button, card, h, note, redraw } from "../core/dom.js";
import { count } from "../core/format.js";
import { model } from "../core/model.js";
import { asBody, inForce, isSame, only, reseeded } from "../core/request.js";
import { aboutSelection, chosenPosition, select, sequence } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { generate } from "../core/tree.js";
import { Answer } from "../parts/answer.js";
import { labelled, segmented, textBox } from "../parts/controls.js";
import { differenceList } from "../parts/differences.js";
import { samplerControls } from "../parts/settings.js";
import { candidates, draw, funnel, spread } from "../parts/step.js";
import { TokenStrip } from "../parts/token-strip.js";
import { callOf, View } from "./view.js";

const ROWS = 11;
/** More than are listed, so that the line of the draw usually has all its parts. */
const CANDIDATES = 100;

/**
 * The sampler's fields alone. Each slider's value is given, since a stand-in lacks the model's defaults.
 * @param {boolean} isModel a stand-in has other tokens to bias
 */
function settings(isModel = false) {
  const { request } = state;
  const own = only(
    request,
    (name, group) => name === "seed" || (group === "Sampling" && (isModel || name !== "logit_bias")),
  );
  for (const { name, default: off } of model.sliders) {
    const text = inForce(request, name);
    if (text && Number(text) !== off) own[name] = text;
  }
  return { ...asBody(own), trace: CANDIDATES };
}

/** With none chosen, it is the one before the reply's last token, since nothing follows that. */
const position = () =>
  chosenPosition() >= 0 ? chosenPosition() : sequence.tokens.length - (sequence.reply.length > 0 ? 2 : 1);

/** Which step of the reply follows the position. It is negative within the prompt. */
const stepIndex = () => position() + 1 - sequence.replyStart;

/** The step that really ran there, unless the settings have been changed since. */
function ownStep() {
  const { branch, stale } = sequence;
  return !stale && branch && isSame(branch.plan.request, state.request)
    ? branch.steps[stepIndex()]
    : undefined;
}

/** @returns {Call | string | null} */
function modelCall() {
  const [{ branch, reply }, at] = [sequence, stepIndex()];
  if (branch?.over && at > 0 && at === reply.length)
    return "The reply ends with this token. Select an earlier one.";
  return aboutSelection((fields) => {
    if (at < 0) return inspect("next", { ...fields, ...settings(true) });
    const after = at > 0 ? idsOf(reply.slice(0, at)) : undefined;
    return inspect("next", { ...asBody(state.request), after, trace: CANDIDATES });
  }, position());
}

function aboutStep() {
  const [{ branch, reply }, at] = [sequence, stepIndex()];
  if (!branch || at < 0 || at >= reply.length)
    return [note("The candidates are for the token after the selected one.")];
  const step = `step ${count(at + 1)} of branch ${branch.plan.id}`;
  if (ownStep())
    return [note(`This is ${step}, as it ran. Change a setting to see what else it could have been.`)];
  const start = at > 0 ? idsOf(reply.slice(0, at)) : undefined;
  return [
    h(
      "div",
      { class: "edits" },
      h("p", {}, h("span", {}, `This is ${step}, with`), differenceList(branch.plan, state)),
      button("Branch from here", () => generate(state.request, { view: "loop", step: at, token: -1 }, start)),
    ),
  ];
}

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
    change(
      { corpus_prompt: state.corpus_prompt + step.token.text, request: reseeded(state.request) },
      "write",
    );
  }
}

export class SamplerView extends View {
  #strip = new TokenStrip("Tokens", "run-on", select);
  #about = h("div");
  #sources = {
    model: h("div", { class: "stack" }, this.#strip, this.#about),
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
  #step = new Answer((/** @type {Step} */ step, { body = {} }) => [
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
    return modelCall();
  }

  /** @override */
  update() {
    for (const [name, source] of Object.entries(this.#sources)) source.hidden = name !== state.source;
    this.#strip.show(sequence.tokens, position());
    const { branch, reply } = sequence;
    redraw(
      this.#about,
      [branch, state.request, stepIndex(), stepIndex() < reply.length, ownStep()],
      aboutStep,
    );
    const own = state.source === "model" && ownStep();
    if (branch && own) this.#step.showKnown(own, branch.call);
    else this.#step.show(this.#shown());
  }

  /** @override */
  call() {
    return (state.source === "model" && ownStep() && sequence.branch?.call) || callOf(this.#shown());
  }
}

customElements.define("sampler-view", SamplerView);
