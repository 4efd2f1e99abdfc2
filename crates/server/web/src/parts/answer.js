/** @import { Child } from "../core/dom.js" */
/** @import { Call } from "../core/types.js" */
import { button, failure, note, redraw } from "../core/dom.js";
import { Question, tryAgain } from "../core/question.js";

/** @param {string} message */
export const failed = (message) => [failure(message), button("Try again", tryAgain)];

/**
 * Shows the server's answer to a call, or that it is on its way, or why there is none. Meanwhile an earlier answer
 * stays, marked as busy, so that a dragged slider does not flicker.
 * @template T
 */
export class Answer extends HTMLElement {
  /** @type {Question<T>} */
  #question;
  #render;
  #isSlow;

  /**
   * @param {(answer: T, call: Call) => Child[]} render
   * @param {boolean} isSlow then an earlier answer does not stay, and an earlier call is cancelled
   */
  constructor(render, isSlow = false) {
    super();
    this.#question = new Question(isSlow);
    this.#render = render;
    this.#isSlow = isSlow;
  }

  /**
   * @param {Call | string | null} call or the words to show in its place, or null while it is not yet known
   * @returns {T | undefined} the answer to this very call
   */
  show(call) {
    const outcome = this.#question.ask(typeof call === "string" ? null : call);
    const isBusy = typeof call !== "string" && !(call && outcome);
    this.setAttribute("aria-busy", String(isBusy));
    const drawn = isBusy && this.#isSlow ? undefined : this.#question.last;
    if (typeof call === "string") redraw(this, [call], () => [call && note(call)]);
    else if (!drawn || (isBusy && drawn.error)) redraw(this, [], () => []);
    else
      redraw(this, [drawn], () =>
        drawn.answer ? this.#render(drawn.answer, drawn.call) : failed(drawn.error ?? ""),
      );
    return outcome?.answer;
  }

  /**
   * Shows an answer that the page already has.
   * @param {T} answer
   * @param {Call} call
   */
  showKnown(answer, call) {
    this.setAttribute("aria-busy", "false");
    redraw(this, [answer], () => this.#render(answer, call));
  }
}

customElements.define("server-answer", Answer);
