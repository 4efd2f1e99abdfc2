/** @import { Child } from "../core/dom.js" */
/** @import { Call, Extract, Passage, Sourced } from "../core/types.js" */
import { messageOf } from "../core/api.js";
import { button, card, figures, h, note, warning } from "../core/dom.js";
import { fixed, percent, visible, wrapped } from "../core/format.js";
import { stringify } from "../core/json.js";
import { addressedTo } from "../core/model.js";
import { openPasted } from "../core/open.js";
import { state, tell } from "../core/state.js";
import { Answer } from "../parts/answer.js";
import { labelled, textBox } from "../parts/controls.js";
import { View } from "./view.js";

/** @param {Passage} passage */
function origin({ document, heading, page, lines }) {
  const place = lines && (lines[0] === lines[1] ? `line ${lines[0]}` : `lines ${lines[0]}–${lines[1]}`);
  return visible([document, heading, page && `page ${page}`, place].filter(Boolean).join(" · "));
}

/**
 * @param {Passage} passage
 * @param {Extract[]} citations
 */
function quoted(passage, citations) {
  const { document, start, end, text, score } = passage;
  const own = citations.filter((each) => each.document === document && each.start < end && start < each.end);
  /** @type {(words: string, citation: Extract) => HTMLElement} */
  const mark = (words, citation) => h("mark", { "data-number": citations.indexOf(citation) + 1 }, words);
  return h(
    "li",
    {},
    h("h4", {}, h("span", {}, origin(passage)), h("span", {}, `score ${fixed(score, 3)}`)),
    h("blockquote", { dir: "auto" }, ...wrapped(text, own, mark, start)),
  );
}

/**
 * @param {Sourced} sourced
 * @param {Call} call
 * @returns {Child[]}
 */
function answered({ answer, citations, support, weak, relevance, passages }, { body = {} }) {
  const open = () => openPasted("/v1/ask", stringify(body)).then(tell, (error) => tell([messageOf(error)]));
  const scores = figures([
    ["Relevance", fixed(relevance, 3), "of the best passage and its best sentence"],
    answer !== null && ["Support", percent(support), "of it stands in the sources"],
  ]);
  const reply =
    answer === null
      ? [note("The documents do not say. No passage is relevant enough, so the model was not asked."), scores]
      : [
          h("blockquote", { class: "said", dir: "auto" }, answer),
          scores,
          weak && warning("little of this stands in the sources, so check it against them"),
          button("Open it in the loop", open),
        ];
  const list = h("ol", { class: "passages" }, ...passages.map((passage) => quoted(passage, citations)));
  return [
    card("Answer", null, h("h4", { dir: "auto" }, String(body.question)), ...reply),
    card("Passages", citations.length > 0 && note("Cited sentences are marked, best first"), list),
  ];
}

export class SourcesView extends View {
  #answer = new Answer(answered, true);

  constructor() {
    super(
      "Sources",
      "The index finds passages, and the model answers from them. Each citation is the document's own text.",
    );
    const threshold = textBox("decline_below", {
      type: "number",
      min: 0,
      max: 1,
      step: 0.05,
      placeholder: "default",
    });
    this.append(
      this.#answer,
      h("div", { class: "row" }, labelled("Decline under this relevance", threshold)),
    );
  }

  /** @override */
  update() {
    this.#answer.show(this.call() ?? "Type a question, and press Ask the documents.");
  }

  /** @override */
  call() {
    const { question, decline_below } = state;
    const body = {
      ...addressedTo(),
      question,
      decline_below: decline_below ? Number(decline_below) : undefined,
    };
    return question.trim() ? { route: "v1/ask", body } : null;
  }
}

customElements.define("sources-view", SourcesView);
