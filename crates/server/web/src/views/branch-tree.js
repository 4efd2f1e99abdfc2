/** @import { Branch } from "../core/branch.js" */
import { h, replace } from "../core/dom.js";
import { counted, percent, visible } from "../core/format.js";
import { currentBranch, sequence } from "../core/sequence.js";
import { change } from "../core/state.js";
import { chosen } from "../parts/step.js";

/** How many tokens of a branch are quoted before its fork, and after it. */
const BEFORE = 4;
const AFTER = 32;

/** @param {Branch["steps"]} steps */
const text = (steps) =>
  visible(new TextDecoder().decode(Uint8Array.from(steps.flatMap((step) => step.token.bytes ?? []))));

/** The replies, each under the one that it left. */
export class BranchTree extends HTMLElement {
  /** Rows outlive updates, so that a click on one is not lost while a reply is arriving. */
  #rows = /** @type {Map<Branch, HTMLElement>} */ (new Map());

  show() {
    const { branches } = sequence;
    if (branches.length !== this.#rows.size || branches.some((branch) => !this.#rows.has(branch))) {
      this.#rows.clear();
      replace(this, this.#list(undefined));
    }
    for (const [branch, row] of this.#rows) {
      const { at, parent } = branch;
      const steps = branch.visible;
      const picked = parent ? steps.slice(at, at + 1) : [];
      const texts = [
        (at > BEFORE ? "…" : "") + text(steps.slice(Math.max(at - BEFORE, 0), at)),
        text(picked),
        text(steps.slice(at + picked.length, at + AFTER)),
        [
          ...picked.map((step) => `${percent(chosen(step).model_probability)} pick`),
          counted(steps.length, "token"),
        ].join(" · "),
      ];
      for (const [index, part] of row.querySelectorAll("[data-part]").entries()) {
        if (part.textContent !== texts[index]) part.textContent = texts[index];
      }
      row.setAttribute("aria-current", String(branch === currentBranch()));
    }
  }

  /**
   * @param {Branch | undefined} parent
   * @returns {HTMLElement | false}
   */
  #list(parent) {
    const items = [...sequence.branches.entries()]
      .filter(([, branch]) => branch.parent === parent)
      .map(([index, branch]) => {
        const part = { "data-part": true };
        const quote = h(
          "span",
          { class: "quote" },
          h("span", { ...part, class: "before" }),
          h("mark", part),
          h("span", part),
        );
        const onclick = () => change({ branch: index });
        const row = h("button", { type: "button", onclick, "data-focus": index }, quote, h("small", part));
        this.#rows.set(branch, row);
        return h("li", {}, row, this.#list(branch));
      });
    return items.length > 0 && h("ul", {}, ...items);
  }
}

customElements.define("branch-tree", BranchTree);
