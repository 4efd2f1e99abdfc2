/** @import { Call, Chunk, Ending, Message, Plan, Step } from "./types.js" */
import { messageOf, stream } from "./api.js";
import { addressedTo, servedWith } from "./model.js";
import { tries } from "./question.js";
import { asBody, isSame, replyCall } from "./request.js";

/** How many candidates each step of a reply holds: usually all that survive, which the draw's line needs. */
const CANDIDATES = 32;

/** Warnings that say no more than the reply's ending does. */
const ENDINGS = ["truncated", "closed_early"];

/** @param {Step[]} steps */
export const idsOf = (steps) => steps.map((step) => step.token.id);

/**
 * How many tokens two replies start with in common.
 * @template T
 * @param {T[]} one
 * @param {T[]} other
 */
export function sharedLength(one, other) {
  const at = one.findIndex((id, index) => id !== other[index]);
  return at < 0 ? one.length : at;
}

/**
 * One reply: a whole request of its own, and what has arrived of the answer.
 *
 * The server runs ahead of a pause, which only holds steps back from view. So a reply that was stepped
 * through is the very reply that was not.
 */
export class Branch {
  /** @type {"waiting" | "running" | "ended"} */
  phase = "waiting";
  /** @type {Branch | undefined} */
  parent;
  /** @type {Step[]} */
  steps = [];
  /** @type {Step[]} */
  #own = [];
  /** How many steps a pause lets into view. */
  #shown = Number.POSITIVE_INFINITY;
  /** @type {Message} the reply as a turn of the conversation */
  message = { role: "assistant", content: "" };
  /** @type {Ending} */
  ending = {};
  /** @type {number[] | undefined} what the model was given */
  promptIds;
  error = "";
  tried = tries.count;
  /** @type {string[]} */
  warnings = [];
  #abort = new AbortController();

  /** @param {Plan} plan */
  constructor(plan) {
    this.plan = plan;
    this.model = servedWith(plan.fingerprint);
    /** The branch of a model that is not served is kept, but never run. */
    this.isForeign = !this.model;
    if (this.isForeign) this.phase = "ended";
  }

  /** @returns {Call} */
  get call() {
    return replyCall(this.plan.request, this.plan.start, this.plan.fingerprint);
  }

  /** Its request, for a route that looks inside. */
  get fields() {
    return { ...addressedTo(this.plan.fingerprint), ...asBody(this.plan.request) };
  }

  /** Whether the parent's steps are its own, as far as their tokens are the same. */
  get isHeir() {
    const [{ fingerprint, choice, request }, parent] = [this.plan, this.parent?.plan];
    return parent?.fingerprint === fingerprint && parent.choice === choice && isSame(parent.request, request);
  }

  get paused() {
    return Number.isFinite(this.#shown);
  }

  /** Whether there is nothing more to show. */
  get over() {
    return this.phase === "ended" && this.#shown >= this.steps.length;
  }

  get visible() {
    return this.steps.slice(0, this.#shown);
  }

  /** The step whose token was picked in place of the parent's, or -1. */
  get pick() {
    const { start = [] } = this.plan;
    const last = start.length - 1;
    return last >= 0 && this.parent?.steps[last]?.token.id === start[last] ? -1 : last;
  }

  /** @param {() => void} changed */
  async run(changed) {
    this.phase = "running";
    const { route, body } = this.call;
    try {
      for await (const chunk of stream({ route, body: { ...body, trace: CANDIDATES } }, this.#abort.signal)) {
        this.#read(chunk);
        changed();
      }
    } catch (error) {
      this.error = messageOf(error);
    }
    this.phase = "ended";
    changed();
  }

  /** @param {Chunk} chunk */
  #read({ choices, pellucid }) {
    const warnings = (pellucid?.warnings ?? []).filter(({ code }) => !ENDINGS.includes(code));
    this.warnings.push(...warnings.map((warning) => warning.message));
    this.promptIds ??= pellucid?.prompt_token_ids;
    const choice = choices.find(({ index }) => index === (this.plan.choice ?? 0));
    const { trace = [], ...ending } = choice?.pellucid ?? {};
    for (const step of trace) this.#own.push(step);
    Object.assign(this.ending, ending);

    const { message } = this;
    const { content, reasoning_content, tool_calls = [] } = choice?.delta ?? {};
    message.content += choice?.text ?? content ?? "";
    if (reasoning_content) message.reasoning_content = (message.reasoning_content ?? "") + reasoning_content;
    for (const { index, id = "", function: piece } of tool_calls) {
      message.tool_calls ??= [];
      message.tool_calls[index] ??= {
        id,
        type: "function",
        function: { name: piece.name ?? "", arguments: "" },
      };
      message.tool_calls[index].function.arguments += piece.arguments ?? "";
    }
  }

  /**
   * Brings `steps` up to date. The request's own steps say of its first tokens only that they were given. A parent
   * that drew them under the same settings says why.
   */
  inherit() {
    const { parent, plan } = this;
    const shared = parent && this.isHeir ? sharedLength(plan.start ?? [], idsOf(parent.steps)) : 0;
    // A stop string may have cut the parent's token short.
    const inherited = (parent?.steps ?? []).slice(0, shared).map((step, at) => {
      const token = this.#own[at]?.token ?? step.token;
      return token.bytes?.length === step.token.bytes?.length ? step : { ...step, token };
    });
    const isWhole = this.phase === "ended";
    this.steps = [...inherited.slice(0, isWhole ? this.#own.length : shared), ...this.#own.slice(shared)];
  }

  /** @param {boolean} paused */
  pause(paused) {
    this.#shown = paused ? this.steps.length : Number.POSITIVE_INFINITY;
  }

  /** Pauses, and shows one more step as soon as it has come. After the last it starts over. Returns that step. */
  step() {
    this.#shown = (this.over ? Math.max(this.pick, 0) : Math.min(this.#shown, this.steps.length)) + 1;
    return this.#shown - 1;
  }

  cancel() {
    this.#abort.abort();
  }
}
