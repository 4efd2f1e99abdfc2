/** @import { Branch } from "../core/branch.js" */
/** @import { Step, Token } from "../core/types.js" */
import { sharedLength } from "../core/branch.js";
import { button, card, h, note, redraw, table } from "../core/dom.js";
import { chip, count, counted, joined, label, percent, visible } from "../core/format.js";
import { change, state } from "../core/state.js";
import { currentBranch, rivalBranch } from "../core/tree.js";
import { differenceList } from "../parts/differences.js";
import { showReply } from "../parts/reply-strip.js";
import { TokenStrip } from "../parts/token-strip.js";

/** How many of the shared tokens are quoted. */
const LEAD = 16;

/**
 * What a token is known by. Two models' ids have nothing in common.
 * @param {Branch[]} sides
 * @returns {(token: Token) => number | string}
 */
const identity = ([one, other]) => (one.model === other.model ? ({ id }) => id : label);

/**
 * What each side's model made of both tokens, at the step where they part.
 * @param {Branch[]} sides
 * @param {Step[]} steps
 */
function parting(sides, steps) {
  const key = identity(sides);
  /** @type {(step: Step, token: Token) => string} */
  const share = (step, token) => {
    const candidate = step.candidates.find((each) => key(each) === key(token));
    return candidate ? percent(candidate.model_probability) : "not among its likeliest";
  };
  const rows = steps.map(({ token }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, chip(token)),
      ...steps.map((step) => h("td", {}, share(step, token))),
    ),
  );
  return table(
    "parting",
    ["The model's probability", ...sides.map(({ plan }) => `in branch ${plan.id}`)],
    rows,
  );
}

/**
 * @param {Branch[]} sides
 * @param {number} shared
 */
function lead(sides, shared) {
  const [one, other] = sides.map((side) => side.visible);
  if (sides.some((side) => side.isForeign)) return [note("Another model's branch has no tokens here.")];
  if (shared === one.length && shared === other.length)
    return [note(`Both have the same ${counted(shared, "token")}.`)];
  const text = visible(joined(one.slice(Math.max(shared - LEAD, 0), shared).map((step) => step.token)));
  return [
    note(
      `They part at step ${count(shared + 1)}`,
      shared > 0 ? ", after " : ".",
      shared > 0 && h("q", {}, (shared > LEAD ? "…" : "") + text),
    ),
  ];
}

/** Two branches side by side, from the token where they part. */
export class Comparison extends HTMLElement {
  #lead = h("div", { class: "lead" });
  #parting = h("div");
  #titles = [h("h4"), h("h4")];
  #strips = [new TokenStrip("The other branch", "prose"), new TokenStrip("The branch in view", "prose")];
  #rival = -1;

  constructor() {
    super();
    const sides = this.#strips.map((strip, side) => h("div", {}, this.#titles[side], strip));
    const close = button("Close", () => change({ rival: -1 }), { "aria-label": "Close the comparison" });
    this.append(
      card("Side by side", close, this.#lead, h("div", { class: "sides" }, ...sides), this.#parting),
    );
  }

  show() {
    const [rival, current] = [rivalBranch(), currentBranch()];
    const isNew = state.rival !== this.#rival;
    this.#rival = state.rival;
    this.hidden = !(rival && current);
    if (!(rival && current)) return;
    const sides = [rival, current];
    const replies = sides.map((side) => side.visible);
    const [one, other] = replies.map((steps) => steps.map((step) => step.token).map(identity(sides)));
    const shared = sharedLength(one, other);
    for (const [side, steps] of replies.entries()) {
      this.#titles[side].textContent = `Branch ${sides[side].plan.id}${side ? ", in view" : ""}`;
      showReply(this.#strips[side], steps.slice(shared));
    }
    const steps = replies.map((reply) => reply[shared]);
    const sources = [rival.plan, current.plan, shared, ...steps];
    redraw(this.#lead, sources, () => [...lead(sides, shared), differenceList(rival.plan, current.plan)]);
    redraw(this.#parting, sources, () => [steps.every(Boolean) && parting(sides, steps)]);
    if (isNew) this.scrollIntoView({ block: "nearest" });
  }
}

customElements.define("branch-comparison", Comparison);
