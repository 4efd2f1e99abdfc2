// Which parts of the prompt caused some words of the reply.

/** @import { Branch } from "../core/branch.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Span } from "../core/span.js" */
/** @import { Call, Part, Request, Why } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { idsOf } from "../core/branch.js";
import { button, card, h, note } from "../core/dom.js";
import { excerpt, fixed, joined, percent, signed, wrapped } from "../core/format.js";
import { hasPromptIds, lastText, messagesOf } from "../core/request.js";
import { fieldSpans } from "../core/span.js";
import { change, NO_SELECTION, state } from "../core/state.js";
import { choose, currentBranch, generate } from "../core/tree.js";
import { Answer } from "../parts/answer.js";

/** More fields than this are selected in the reply itself. */
const MAX_FIELDS = 24;

/**
 * @param {Branch} branch
 * @param {Span} span
 */
function inWords({ steps }, { from, to }) {
  if (to - from === steps.length) return "the reply";
  const text = joined(steps.slice(from, to).map((step) => step.token));
  return text ? `“${excerpt(text.trim() || text, 32)}”` : "this control token";
}

/**
 * @param {Branch} branch
 * @param {Span} span
 * @returns {Child[]}
 */
export function causeButtons(branch, span) {
  const fields = fieldSpans(branch)
    .slice(0, MAX_FIELDS)
    .map(([name, { from, to }]) =>
      button(excerpt(name, 40), () => change({ step: to - 1, anchor: from, token: -1, cause: true }), {
        class: "quiet",
        "aria-pressed": String(from === span.from && to === span.to),
        "data-focus": `field-${from}`,
      }),
    );
  const toggle = button(
    state.cause ? "Hide the cause" : `What caused ${inWords(branch, span)}?`,
    () => change({ cause: !state.cause }),
    { "data-focus": "cause" },
  );
  const hint = branch.steps.length > 0 && note("Click a word, or drag over several.");
  return [toggle, ...(fields.length > 0 ? fields : [hint])];
}

/**
 * @param {Branch} branch
 * @param {Span} span
 */
function whyCall(branch, span) {
  const { steps, message, plan } = branch;
  const fields = { ...branch.fields, chat: plan.request.prompt && !plan.request.raw ? false : undefined };
  // Labels have no steps, and a healed reply's first token overlaps the prompt.
  if (steps.length > 0 && !steps[0].stages.some(({ name }) => name === "token_healing"))
    return inspect("why", { ...fields, reply: idsOf(steps), span: { tokens: [span.from, span.to] } });
  const before = [span.from, span.to].map(
    (end) => [...joined(steps.slice(0, end).map((it) => it.token))].length,
  );
  return inspect("why", { ...fields, reply: message.content, span: steps.length > 0 ? before : undefined });
}

/**
 * The prompt's messages. One that was given as ids is known only by its parts.
 * @param {Request} request
 * @param {Part[]} parts
 * @returns {{role: string, content: string}[]}
 */
function turnsOf(request, parts) {
  if (request.messages) return messagesOf(request);
  /** @type {(text: string, part: Part) => string} */
  const add = (text, part) => text + "\n".repeat(part.start - [...text].length) + part.text;
  return [{ role: "prompt", content: hasPromptIds(request) ? parts.reduce(add, "") : lastText(request) }];
}

/**
 * The request that the second reply answers.
 * @param {Request} request
 * @param {Why} why
 * @returns {Request}
 */
function requestWithout(request, { parts, without, threshold }) {
  const gone = (without?.parts ?? []).map((index) => parts[index]);
  // Parts that matter only together went as one stretch, with the line ends between them.
  const isStretch = gone.every(({ effect }) => (effect ?? 0) < threshold);
  const turns = turnsOf(request, parts).map((turn, at) => {
    const own = gone.filter(({ message }) => message === at);
    const cuts = isStretch && own.length > 0 ? [{ start: own[0].start, end: own[own.length - 1].end }] : own;
    const kept = [...turn.content].filter(
      (_, place) => !cuts.some(({ start, end }) => start <= place && place < end),
    );
    return { ...turn, content: kept.join("") };
  });
  return request.messages
    ? { ...request, messages: JSON.stringify(turns) }
    : { ...request, prompt: JSON.stringify(turns[0].content) };
}

/**
 * @param {Request} request
 * @param {Why} why
 */
function shaded(request, { parts, without, threshold }) {
  const largest = parts.reduce((most, { effect }) => Math.max(most, Math.abs(effect ?? 0)), threshold);
  const gone = new Set(without?.parts.map((index) => parts[index]));
  /** @type {(text: string, part: Part) => Node} */
  const mark = (text, part) => {
    const effect = part.effect ?? 0;
    const properties = {
      class: [effect < 0 && "against", gone.has(part) && "gone"].filter(Boolean).join(" "),
      "--heat": Math.abs(effect) / largest,
      "data-effect": Math.abs(effect) >= threshold && signed(effect),
      title: part.effect === null ? "Ruled out with its neighbours" : `${signed(effect)} nats`,
    };
    // The space before a sentence could be left alone at the end of a line.
    const words = text.trimStart();
    return h("span", {}, text.slice(0, text.length - words.length), h("mark", properties, words));
  };
  const rows = turnsOf(request, parts).flatMap(({ role, content }, at) => {
    const own = parts.filter(({ message }) => message === at);
    return own.length > 0
      ? [h("dt", {}, role), h("dd", { dir: "auto" }, ...wrapped(content, own, mark))]
      : [];
  });
  return h("dl", { class: "shaded", tabindex: 0, "aria-label": "The prompt, shaded by effect" }, ...rows);
}

/**
 * @param {Branch} branch
 * @param {Why} why
 */
function sideBySide({ plan, message }, why) {
  if (!why.without) return undefined;
  const makeBranch = () => {
    // Two branches with the same tokens share an answer.
    const shown = currentBranch()?.plan ?? plan;
    choose(shown);
    generate(requestWithout(plan.request, why), { ...NO_SELECTION, rival: shown.id });
  };
  /** @type {(title: string, text: string, more?: Child) => HTMLElement} */
  const side = (title, text, more) =>
    h("div", {}, h("h4", {}, title), h("blockquote", { dir: "auto" }, text), more);
  return h(
    "div",
    { class: "sides" },
    side("The reply", message.tool_calls ? why.reply : message.content),
    side(
      "Without what is underlined",
      why.without.reply,
      !hasPromptIds(plan.request) && button("Make it a branch", makeBranch),
    ),
  );
}

/**
 * @param {Branch} branch
 * @param {Why} why
 * @returns {Child[]}
 */
const explanation = (branch, why) => [
  note(
    "The model gave it ",
    h("b", {}, percent(Math.exp(why.logprob))),
    `, a log-probability of ${fixed(why.logprob)}. A sentence's number is how far that falls without it.`,
    why.from_memory && " Nothing before the last sentence matters, so it comes from the model's own memory.",
  ),
  shaded(branch.plan.request, why),
  h(
    "p",
    { class: "legend" },
    h("i", { class: "positive" }),
    "speaks for it",
    h("i", { class: "negative" }),
    "speaks against it",
  ),
  sideBySide(branch, why),
];

export class Cause extends HTMLElement {
  /** @type {Call | null} what is being shown */
  call = null;
  /** @type {Branch | undefined} */
  #branch;
  #subject = h("span", { class: "status" });
  #answer = new Answer(
    (/** @type {Why} */ why) => (this.#branch ? explanation(this.#branch, why) : []),
    true,
  );

  constructor() {
    super();
    this.append(card("The cause", this.#subject, this.#answer));
  }

  /**
   * @param {Branch | undefined} branch
   * @param {Span | undefined} span
   */
  show(branch, span) {
    this.#branch = branch;
    this.call = state.cause && branch && span ? whyCall(branch, span) : null;
    this.hidden = !this.call;
    this.#subject.textContent = branch && span ? `of ${inWords(branch, span)}` : "";
    this.#answer.show(this.call ?? "");
  }
}

customElements.define("reply-cause", Cause);
