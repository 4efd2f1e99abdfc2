/** @import { Child } from "../core/dom.js" */
/** @import { Call } from "../core/types.js" */
import { h, present } from "../core/dom.js";
import { allTokens, fieldsUpTo, selected } from "../core/sequence.js";
import { change } from "../core/state.js";
import { TokenStrip } from "../parts/token-strip.js";

/** One station on a token's way. */
export class View extends HTMLElement {
  /**
   * @param {string} heading
   * @param {string} explanation one line
   */
  constructor(heading, explanation) {
    super();
    this.heading = heading;
    this.className = "view";
    this.append(h("header", {}, h("h2", {}, heading), h("p", {}, explanation)));
  }

  /**
   * Lays the view out: a column for each list, side by side where there is room.
   * @param {Child[][]} columns
   */
  columns(...columns) {
    this.append(h("div", { class: "columns" }, ...columns.map((column) => h("div", {}, ...present(column)))));
  }

  /** Shows the present state. */
  update() {}

  /** @returns {Call | null} the request that best stands for what is shown */
  call() {
    return null;
  }
}

/**
 * The shared tokens, where a click moves the shared selection.
 * @param {"plain" | "run-on"} look
 */
export const selectionStrip = (look) => new TokenStrip("Tokens", look, (token) => change({ token }));

/** @param {TokenStrip} strip */
export const showSelection = (strip) => strip.show(allTokens(), selected());

/**
 * What an `Answer` about the selected token should show.
 * @param {(fields: Call["body"]) => Call} ask
 */
export function aboutSelection(ask, position = selected()) {
  const fields = fieldsUpTo(position);
  return fields && (position < 0 ? "Type a prompt to begin." : ask(fields));
}

/** @param {Call | string | null} shown */
export const callOf = (shown) => (typeof shown === "string" ? null : shown);
