/** @import { Call, Plan, Step } from "./types.js" */
import { messageOf, stream } from "./api.js";

/** How many candidates each step of a reply holds: usually all that survive, which the draw's line needs. */
const CANDIDATES = 32;

/** Warnings that say no more than the reply's ending does. */
const ENDINGS = ["truncated", "closed_early"];

/**
 * One reply: a request of its own, which starts with its parent's tokens up to the fork.
 *
 * The server runs ahead of a pause, which only holds steps back from view. So a reply that was stepped
 * through is the very reply that was not.
 */
export class Branch {
  /** @type {Step[]} */
  steps = [];
  /** How many of the steps are in view. */
  shown = 0;
  paused = false;
  running = true;
  stopCause = "";
  closedEarly = false;
  error = "";
  /** @type {string[]} */
  warnings = [];
  /** @type {Call | undefined} */
  call;
  #abort = new AbortController();

  /**
   * @param {Plan} plan
   * @param {Branch | undefined} parent
   * @param {Call} prompt the route, and a body that holds the prompt
   * @param {() => void} changed
   */
  constructor(plan, parent, prompt, changed) {
    this.plan = plan;
    this.parent = parent;
    this.changed = changed;
    /** Where it leaves its parent. */
    this.at = plan.at ?? 0;
    /** @type {Promise<void>} */
    this.ended = this.#run(prompt)
      .catch((error) => {
        this.error = messageOf(error);
      })
      .finally(() => {
        this.running = false;
        changed();
      });
  }

  /** Whether there is nothing more to show. */
  get over() {
    return !this.running && this.shown >= this.steps.length;
  }

  get visible() {
    return this.steps.slice(0, this.shown);
  }

  /** @param {Call} prompt */
  async #run({ route, body }) {
    const { parent, plan, at } = this;
    /** @type {number[] | undefined} */
    let start;
    if (parent && plan.token !== undefined) {
      if (parent.steps.length < at) await parent.ended;
      if (parent.steps.length < at) throw new Error("this branch starts past the end of its parent");
      this.steps = parent.steps.slice(0, at);
      this.shown = at;
      start = [...this.steps.map((step) => step.token.id), plan.token];
    }
    this.call = {
      route,
      body: { ...plan.fields, ...body, start_token_ids: start, trace: CANDIDATES },
    };
    // The parent's steps say why those tokens were chosen; this request's would say only that they were given.
    let inherited = at;
    for await (const chunk of stream(this.call, this.#abort.signal)) {
      const { trace = [], stop_cause, closed_early } = chunk.choices[0]?.pellucid ?? {};
      this.steps.push(...trace.slice(inherited));
      inherited = Math.max(inherited - trace.length, 0);
      this.stopCause = stop_cause ?? this.stopCause;
      this.closedEarly ||= closed_early === true;
      const warnings = (chunk.pellucid?.warnings ?? []).filter(({ code }) => !ENDINGS.includes(code));
      this.warnings.push(...warnings.map((warning) => warning.message));
      if (!this.paused) this.shown = this.steps.length;
      this.changed();
    }
  }

  /** @param {boolean} paused */
  pause(paused) {
    this.paused = paused;
    if (!paused) this.shown = this.steps.length;
    this.changed();
  }

  /** Pauses, and shows one more step as soon as it has come. After the last it starts over. */
  step() {
    this.paused = true;
    this.shown = (this.over ? this.at : Math.min(this.shown, this.steps.length)) + 1;
    this.changed();
  }

  cancel() {
    this.#abort.abort();
  }
}
