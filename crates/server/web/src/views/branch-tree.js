/** @import { Branch } from "../core/branch.js" */
import { button, h, redraw } from "../core/dom.js";
import { counted, excerpt, joined, percent, visible } from "../core/format.js";
import { lastText } from "../core/request.js";
import { change, state } from "../core/state.js";
import { allBranches, choose, remove, rivalBranch } from "../core/tree.js";
import { differenceList } from "../parts/differences.js";
import { chosen } from "../parts/step.js";

/** How many tokens of a branch are quoted before its pick, and after it. */
const BEFORE = 4;
const AFTER = 32;

/** @param {Branch["steps"]} steps */
const text = (steps) => visible(joined(steps.map((step) => step.token)));

/**
 * What stands before the pick, the pick, what follows it, and the remark.
 * @param {Branch} branch
 */
function texts(branch) {
  const { pick, visible: steps, plan, error, isForeign, message, phase } = branch;
  if (isForeign) return ["", "", excerpt(plan.stored?.text ?? "", 200), "another model's"];
  const [at, picked] = [Math.max(pick, 0), pick < 0 ? [] : steps.slice(pick, pick + 1)];
  const remarks = [
    ...picked.map((step) => `${percent(chosen(step).model_probability)} pick`),
    plan.choice && `choice ${plan.choice}`,
    error ? "failed" : phase === "waiting" ? "waiting" : counted(steps.length, "token"),
  ];
  return [
    (at > BEFORE ? "…" : "") + text(steps.slice(Math.max(at - BEFORE, 0), at)),
    text(picked),
    branch.ending.labels ? excerpt(message.content, 200) : text(steps.slice(at + picked.length, at + AFTER)),
    remarks.filter(Boolean).join(" · "),
  ];
}

/**
 * How a branch came about, if not by a pick.
 * @param {Branch} branch
 */
function origin({ plan, parent }) {
  if (parent) return differenceList(parent.plan, plan);
  const isAlone = allBranches().filter((other) => !other.parent).length === 1 && !plan.stored;
  const run = plan.stored && h("b", {}, `run ${excerpt(plan.stored.id, 16)} `);
  return (
    !isAlone &&
    h("span", { class: "differences" }, h("span", {}, run, `“${excerpt(lastText(plan.request), 60)}”`))
  );
}

/** The replies, each under the one that it came from. */
export class BranchTree extends HTMLElement {
  /** Rows outlive updates, so that a click on one is not lost while a reply is arriving. */
  #rows = /** @type {Map<Branch, HTMLElement>} */ (new Map());

  show() {
    redraw(this, [state.branches, ...allBranches()], () => {
      this.#rows.clear();
      return [this.#list(undefined)];
    });
    for (const [branch, row] of this.#rows) {
      const [choice, compare] = row.querySelectorAll("button");
      const all = texts(branch);
      for (const [index, part] of row.querySelectorAll("[data-part]").entries()) {
        if (part.textContent !== all[index]) part.textContent = all[index];
      }
      choice.setAttribute("aria-current", String(branch.plan.id === state.branch));
      compare.setAttribute("aria-pressed", String(branch === rivalBranch()));
      compare.disabled = branch.plan.id === state.branch;
    }
  }

  /**
   * @param {Branch | undefined} parent
   * @returns {HTMLElement | false}
   */
  #list(parent) {
    const children = allBranches().filter((branch) => branch.parent === parent);
    const items = children.map((branch) => h("li", {}, this.#row(branch), this.#list(branch)));
    return items.length > 0 && h("ul", {}, ...items);
  }

  /** @param {Branch} branch */
  #row(branch) {
    const { plan } = branch;
    const part = { "data-part": true };
    const quote = h(
      "span",
      { class: "quote" },
      h("span", { ...part, class: "before" }),
      h("mark", part),
      h("span", part),
    );
    const compare = () => change({ rival: state.rival === plan.id ? -1 : plan.id });
    const row = h(
      "div",
      { class: "branch", "data-branch": plan.id },
      h(
        "button",
        { type: "button", onclick: () => choose(plan), "data-focus": plan.id },
        h("i", {}, String(plan.id)),
        quote,
        h("small", part),
        origin(branch),
      ),
      button("⇄", compare, {
        class: "quiet",
        title: "Compare with the branch in view",
        "aria-label": `Compare with branch ${plan.id}`,
      }),
      button("×", () => remove(plan), {
        class: "quiet",
        title: "Delete",
        "aria-label": `Delete branch ${plan.id}`,
      }),
    );
    this.#rows.set(branch, row);
    return row;
  }
}

customElements.define("branch-tree", BranchTree);
