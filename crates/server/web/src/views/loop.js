/** @import { Branch } from "../core/branch.js" */
import { button, card, h, redraw } from "../core/dom.js";
import { count, counted } from "../core/format.js";
import { replyCall, reseeded } from "../core/request.js";
import { selectedSpan } from "../core/span.js";
import { change, NO_SELECTION, state } from "../core/state.js";
import { allBranches, currentBranch, generate } from "../core/tree.js";
import { segmented } from "../parts/controls.js";
import { FULL_BITS, showReply } from "../parts/reply-strip.js";
import { settingsCard } from "../parts/settings.js";
import { wasOverruled } from "../parts/step.js";
import { TokenStrip } from "../parts/token-strip.js";
import { BranchTree } from "./branch-tree.js";
import { Cause, causeButtons } from "./cause.js";
import { Comparison } from "./comparison.js";
import { EntropyLine } from "./entropy-line.js";
import { edits, remarks } from "./remarks.js";
import { StepDetail } from "./step-detail.js";
import { View } from "./view.js";

/** While the step in view is the newest, it changes no faster than it can be glanced at. */
const GLANCE_MS = 400;

/** @type {Record<string, string>} */
const ENDINGS = {
  eos: "the model ended it",
  stop_string: "it reached a stop string",
  stop_token: "it reached a stop token",
  constraint: "the constraint is complete",
  max_tokens: "cut at max_tokens",
  context_full: "the context is full",
  loop: "it fell into a cycle",
  dead_end: "the bans left no way on",
};

/** @param {number} step */
const select = (step, anchor = -1) => change({ step, token: -1, anchor });

/** @param {Branch} branch */
function status({ visible, over, paused, ending: { closed_early, stop_cause = "" } }) {
  const tokens = counted(visible.length, "token");
  if (!over) return `${tokens} · ${paused ? "paused" : "writing…"}`;
  const ending = closed_early ? "closed early to fit max_tokens" : (ENDINGS[stop_cause] ?? stop_cause);
  return `${tokens} · ${ending || "failed"}`;
}

export class LoopView extends View {
  #strip = new TokenStrip("Reply", "prose", select);
  #entropy = new EntropyLine(select);
  #tree = new BranchTree();
  #comparison = new Comparison();
  #cause = new Cause();
  #causeButtons = h("div", { class: "row causes" });
  #detail = new StepDetail();
  #status = h("span", { class: "status" });
  #scale = h("span");
  #overruled = h("span", { class: "overruled" }, "first choice removed by a schema or ban");
  #legend = h(
    "p",
    { class: "legend" },
    h("i", { class: "ramp" }),
    this.#scale,
    this.#overruled,
    this.#status,
  );
  #edits = h("div", { class: "edits" });
  #remarks = h("div", { class: "stack remarks" });
  #empty = h(
    "p",
    { class: "empty" },
    "Press Generate to watch a reply being written, or Step for one token at a time.",
  );
  #position = h("span", { class: "status" });
  #pause = button("Pause", () => {
    const branch = currentBranch();
    branch?.pause(!branch.paused);
    change(NO_SELECTION);
  });
  #next = button("Step", () => {
    if (!currentBranch()) generate();
    select(currentBranch()?.step() ?? -1);
  });
  #branches = card(
    "Branches",
    button("Delete all", () => change({ branches: [], branch: -1, rival: -1 }), { class: "quiet" }),
    this.#tree,
  );
  #glanceEnds = 0;

  constructor() {
    super(
      "The loop",
      "Each chosen token joins the input, and it all runs again. Click a token to see why, or take another and branch.",
    );
    const color = segmented("color", "Colour by", [
      ["probability", "Probability"],
      ["entropy", "Entropy"],
    ]);
    const reseed = button("New seed", () => generate(reseeded(state.request)));
    this.append(this.#comparison);
    this.columns(
      [
        card(
          "Reply",
          h("div", { class: "row" }, this.#pause, this.#next, reseed, color),
          this.#empty,
          this.#strip,
          this.#legend,
          this.#causeButtons,
          this.#entropy,
          this.#remarks,
          this.#edits,
        ),
        this.#branches,
        settingsCard(),
      ],
      [this.#cause, card("Why this token", this.#position, this.#detail)],
    );
  }

  /** @override */
  update() {
    const branch = currentBranch();
    const steps = branch?.visible ?? [];
    const at = state.step < 0 ? steps.length - 1 : Math.min(state.step, steps.length - 1);
    const writing = branch !== undefined && !branch.over && !branch.paused;
    this.setAttribute("data-writing", String(writing));
    this.#tree.setAttribute("aria-busy", String(allBranches().some(({ phase }) => phase !== "ended")));
    this.#empty.hidden = branch !== undefined;
    this.#branches.hidden = state.branches.length === 0;
    this.#strip.hidden = this.#legend.hidden = !branch || (branch.over && steps.length === 0);
    this.#pause.textContent = branch?.paused && !branch.over ? "Resume" : "Pause";
    this.#pause.disabled = branch?.over ?? true;
    this.#next.textContent = branch?.over ? "Step through" : "Step";
    this.#next.disabled = branch?.over === true && steps.length === 0;
    this.#status.textContent = branch ? status(branch) : "";

    showReply(this.#strip, steps, at);
    const overruled = steps.map(wasOverruled);
    this.#strip.mark("overruled", overruled);
    this.#overruled.hidden = !overruled.includes(true);
    this.#scale.textContent =
      state.color === "entropy" ? `decided to undecided (${FULL_BITS} bits)` : "likely to unlikely";
    const span = branch && selectedSpan(branch);
    const isMarked = state.anchor >= 0 || (state.cause && state.step >= 0);
    this.#strip.mark(
      "spanned",
      steps.map((_, step) => isMarked && !!span && span.from <= step && step < span.to),
    );
    redraw(this.#causeButtons, [branch, span?.from, span?.to, state.cause], () =>
      branch && span ? causeButtons(branch, span) : [],
    );
    this.#cause.show(branch, span);
    this.#entropy.show(steps, at);
    this.#tree.show();
    this.#comparison.show();
    redraw(this.#remarks, [branch, branch?.over], () => (branch?.over ? remarks(branch) : []));
    redraw(this.#edits, [branch, state.request, state.fingerprint], () => (branch ? edits(branch) : []));

    if (writing && at > 0 && state.step < 0 && performance.now() < this.#glanceEnds) return;
    this.#glanceEnds = performance.now() + GLANCE_MS;
    this.#position.textContent = at < 0 ? "" : `step ${count(at + 1)}`;
    this.#detail.show(branch, at);
  }

  /** @override */
  call() {
    const branch = currentBranch();
    if (this.#cause.call) return this.#cause.call;
    return branch && !branch.isForeign ? branch.call : replyCall(state.request);
  }
}

customElements.define("loop-view", LoopView);
