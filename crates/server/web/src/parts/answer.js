/** @import { Child } from "../core/dom.js" */
/** @import { Call } from "../core/types.js" */
import { messageOf, post } from "../core/api.js";
import { button, failure, note, replace } from "../core/dom.js";

/**
 * Shows the server's answer to a call, or that it is on its way, or why there is none.
 *
 * One call is out at a time and the newest goes next, so a dragged slider never builds up a queue.
 * @template T
 */
export class Answer extends HTMLElement {
  /** @type {Call | null} */
  #wanted = null;
  #key = "";
  #asking = false;
  #render;

  /** @param {(answer: T, call: Call) => Child[]} render */
  constructor(render) {
    super();
    this.#render = render;
  }

  /** @param {Call | string | null} call or the words to show in its place, or null while it is not yet known */
  show(call) {
    const key = JSON.stringify(call);
    if (key === this.#key) return;
    this.#key = key;
    this.#wanted = typeof call === "string" ? null : call;
    this.setAttribute("aria-busy", String(typeof call !== "string"));
    if (typeof call === "string") replace(this, note(call));
    this.#ask();
  }

  async #ask() {
    if (this.#asking) return;
    this.#asking = true;
    while (this.#wanted) {
      const call = this.#wanted;
      const outcome = await post(call).then(
        (answer) => () => this.#render(answer, call),
        (error) => () => [failure(messageOf(error)), button("Try again", () => this.#retry(call))],
      );
      if (this.#wanted) replace(this, ...outcome());
      if (this.#wanted === call) {
        this.#wanted = null;
        this.setAttribute("aria-busy", "false");
      }
    }
    this.#asking = false;
  }

  /** @param {Call} call */
  #retry(call) {
    this.#key = "";
    this.show(call);
  }
}

customElements.define("server-answer", Answer);
