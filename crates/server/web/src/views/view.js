/** @import { Child } from "../core/dom.js" */
/** @import { Call } from "../core/types.js" */
import { h, present } from "../core/dom.js";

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

/** @param {Call | string | null} shown */
export const callOf = (shown) => (typeof shown === "string" ? null : shown);
