/** @import { Call } from "./types.js" */
import { messageOf, post } from "./api.js";
import { notify } from "./state.js";

/** A failure stands until this count moves on. */
export const tries = { count: 0 };

/** Asks again for all that has failed. */
export function tryAgain() {
  tries.count++;
  notify();
}

/**
 * @template T
 * @typedef {{key: string, call: Call, tried: number, answer?: T, error?: string}} Outcome
 */

/**
 * One thing that the page wants to know. It gives an answer only for the very call that it is asked.
 *
 * One call is out at a time and the newest goes next, so a dragged slider never builds up a queue.
 * @template T
 */
export class Question {
  /** @type {Outcome<T> | undefined} the last to arrive, perhaps for an earlier call */
  last;
  /** @type {{key: string, abort: AbortController} | undefined} */
  #out;
  #isSlow;

  /** @param {boolean} isSlow whether a call that is no longer wanted is worth cancelling */
  constructor(isSlow = false) {
    this.#isSlow = isSlow;
  }

  /**
   * @param {Call | null} call
   * @returns {Outcome<T> | undefined} nothing while it is on its way
   */
  ask(call) {
    const key = JSON.stringify(call);
    if (this.#isSlow && this.#out?.key !== key) this.#out?.abort.abort();
    if (this.last?.key === key && (!this.last.error || this.last.tried === tries.count)) return this.last;
    if (call && !this.#out) this.#send(call, key);
    return undefined;
  }

  /**
   * @param {Call} call
   * @param {string} key
   */
  async #send(call, key) {
    const [abort, tried] = [new AbortController(), tries.count];
    this.#out = { key, abort };
    const result = await post(call, abort.signal).then(
      (answer) => ({ answer }),
      (error) => ({ error: messageOf(error) }),
    );
    if (!abort.signal.aborted) this.last = { key, call, tried, ...result };
    this.#out = undefined;
    notify();
  }
}
