/** @import { Step } from "../core/types.js" */
import { h, svg } from "../core/dom.js";

/** The height of the chart, unless a step needs more. */
const LEAST_BITS = 4;

/** The model's entropy at each step of a reply. */
export class EntropyLine extends HTMLElement {
  #area = svg("path", { class: "area" });
  #line = svg("path", { class: "line" });
  #cursor = svg("path", { class: "cursor" });
  #chart = svg("svg", { preserveAspectRatio: "none", role: "img", "aria-label": "Entropy at each step" });
  #top = h("span");
  #steps = 0;

  /** @param {(step: number) => void} select */
  constructor(select) {
    super();
    this.#chart.append(this.#area, this.#line, this.#cursor);
    this.#chart.addEventListener("click", ({ clientX }) => {
      const { left, width } = this.#chart.getBoundingClientRect();
      select(Math.min(Math.floor(((clientX - left) / width) * this.#steps), this.#steps - 1));
    });
    this.append(h("p", {}, h("span", {}, "Entropy at each step"), this.#top), this.#chart);
  }

  /**
   * @param {Step[]} steps
   * @param {number} selected
   */
  show(steps, selected) {
    this.#steps = steps.length;
    this.hidden = steps.length === 0;
    if (this.hidden) return;
    const bits = steps.map((step) => step.model.entropy_bits);
    const top = Math.ceil(bits.reduce((a, b) => Math.max(a, b), LEAST_BITS));
    const points = bits.map((value, index) => `${index + 0.5} ${(top - value).toFixed(2)}`).join(" ");
    this.#top.textContent = `0 to ${top} bits`;
    this.#chart.setAttribute("viewBox", `0 0 ${steps.length} ${top}`);
    this.#line.setAttribute("d", `M${points}`);
    this.#area.setAttribute("d", `M0.5 ${top} ${points} V${top}Z`);
    this.#cursor.setAttribute("d", selected < 0 ? "" : `M${selected + 0.5} 0V${top}`);
  }
}

customElements.define("entropy-line", EntropyLine);
