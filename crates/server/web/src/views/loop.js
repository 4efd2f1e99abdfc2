/** @import { Branch } from "../core/branch.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Candidate, Step } from "../core/types.js" */
import { button, card, failure, h, note, replace } from "../core/dom.js";
import { count, counted, fixed, label, percent } from "../core/format.js";
import {
  canFork,
  currentBranch,
  fork,
  generate,
  model,
  replyCall,
  replyFields,
  selected,
  sequence,
} from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { labelled, numberBox, segmented, textBox } from "../parts/controls.js";
import { samplerControls } from "../parts/sampler-controls.js";
import { candidates, chosen, draw, funnel, spread } from "../parts/step.js";
import { TokenStrip } from "../parts/token-strip.js";
import { BranchTree } from "./branch-tree.js";
import { EntropyLine } from "./entropy-line.js";
import { View } from "./view.js";

const ROWS = 8;

/** While the step in view is the newest, it changes no faster than it can be glanced at. */
const GLANCE_MS = 400;

/** The entropy that gets the strongest tint. */
const FULL_BITS = 6;

/** Masks that keep a promise, which no pick can lift. */
const GUARANTEES = ["constraint", "bans", "closing"];

/** @type {Record<string, string>} */
const ENDINGS = {
  eos: "the model ended it",
  constraint: "the schema is complete",
  max_tokens: "cut at max_tokens",
  context_full: "the context is full",
  dead_end: "the bans left no way on",
};

/** @param {number} step */
const select = (step) => change({ token: sequence.prompt.length + step });

/** @param {Branch} branch */
function status(branch) {
  const tokens = counted(branch.visible.length, "token");
  if (!branch.over) return `${tokens} · ${branch.paused ? "paused" : "writing…"}`;
  const ending = branch.closedEarly
    ? "closed early to fit max_tokens"
    : (ENDINGS[branch.stopCause] ?? branch.stopCause);
  return `${tokens} · ${ending || "failed"}`;
}

/** @param {Step} step */
const wasOverruled = (step) => GUARANTEES.includes(step.candidates[0].removed_by ?? "");

/**
 * @param {Step} step
 * @param {number} at
 * @returns {Child[]}
 */
function stepDetail(step, at) {
  /** @param {Candidate} candidate */
  const take = (candidate) =>
    candidate.id !== step.token.id &&
    !GUARANTEES.includes(candidate.removed_by ?? "") &&
    button("Take", () => fork(at, candidate.id), {
      "aria-label": `Branch with ${label(candidate)}`,
      "data-focus": candidate.id,
      disabled: !canFork(),
    });
  // A token is predicted at the position before it.
  const token = sequence.prompt.length + at - 1;
  return [
    spread(step),
    candidates(step, ROWS, take),
    !canFork() && note("The tree is full. Generate starts another."),
    funnel(step, model.vocab),
    draw(step),
    h(
      "div",
      { class: "row" },
      button("What was it attending to?", () => change({ view: "transformer", token })),
      button("Try other settings here", () => change({ view: "sampler", source: "model", token })),
    ),
  ];
}

function replySettings() {
  const schema = {
    rows: 3,
    class: "mono",
    placeholder: '{"type": "object", "properties": {"answer": {"type": "string"}}}',
  };
  return h(
    "details",
    { class: "card" },
    h("summary", {}, h("h3", {}, "Settings, schema and bans")),
    note("They apply to the next reply or branch."),
    samplerControls(),
    h(
      "div",
      { class: "row top" },
      labelled("JSON Schema", textBox("schema", schema)),
      labelled("Banned strings, one a line", textBox("ban", { rows: 3, class: "mono" })),
    ),
    labelled("max_tokens", numberBox("max_tokens", { min: 1 })),
  );
}

export class LoopView extends View {
  #strip = new TokenStrip("Reply", "prose", select);
  #entropy = new EntropyLine(select);
  #tree = new BranchTree();
  #status = h("span", { class: "status" });
  #legend = h("span");
  #overruled = h("span", { class: "overruled" }, "first choice removed by a schema or ban");
  #remarks = h("div", { class: "stack" });
  #empty = h(
    "p",
    { class: "empty" },
    "Press Generate to watch a reply being written, or Step for one token at a time.",
  );
  #detail = h("div", { class: "stack step" });
  #position = h("span", { class: "status" });
  #pause = button("Pause", () => {
    const branch = currentBranch();
    branch?.pause(!branch.paused);
    change({ token: -1 });
  });
  #next = button("Step", () => {
    if (!currentBranch()) generate();
    const branch = currentBranch();
    branch?.step();
    if (branch) select(branch.shown - 1);
  });
  #reseed = button("New seed", () => {
    change({ seed: state.seed + 1 });
    generate();
  });
  #branches = card("Branches", null, this.#tree);
  #glanceEnds = 0;
  /** What the detail and the remarks were last drawn from. */
  #drawn = /** @type {{step?: Step | null, canFork?: boolean, remarks?: string}} */ ({ step: null });

  constructor() {
    super(
      "The loop",
      "Each chosen token joins the input, and it all runs again. Click a token to see why, or take another and branch.",
    );
    const color = segmented("color", "Colour by", [
      ["probability", "Probability"],
      ["entropy", "Entropy"],
    ]);
    this.columns(
      [
        card(
          "Reply",
          h("div", { class: "row" }, this.#pause, this.#next, this.#reseed, color),
          this.#empty,
          this.#strip,
          h("p", { class: "legend" }, h("i", { class: "ramp" }), this.#legend, this.#overruled, this.#status),
          this.#entropy,
          this.#remarks,
        ),
        this.#branches,
        replySettings(),
      ],
      [card("Why this token", this.#position, this.#detail)],
    );
  }

  /** @override */
  update() {
    const branch = currentBranch();
    const steps = branch?.visible ?? [];
    const at = Math.max(selected() - sequence.prompt.length, -1);
    this.#empty.hidden = branch !== undefined;
    this.#strip.hidden = this.#branches.hidden = !branch;
    this.#pause.textContent = branch?.paused && !branch.over ? "Resume" : "Pause";
    this.#pause.disabled = branch?.over ?? true;
    this.#next.textContent = branch?.over ? "Step through" : "Step";
    this.#status.textContent = branch ? status(branch) : "";
    const writing = branch !== undefined && !branch.over && !branch.paused;
    this.setAttribute("data-writing", String(writing));
    this.#showReply(steps, at);
    this.#entropy.show(steps, at);
    this.#tree.show();
    if (!writing || state.token >= 0 || performance.now() > this.#glanceEnds) this.#showDetail(steps[at], at);
    this.#showRemarks(branch?.over ? branch : undefined);
  }

  /**
   * @param {Step[]} steps
   * @param {number} at
   */
  #showReply(steps, at) {
    const byEntropy = state.color === "entropy";
    /** @param {Step} step */
    const heat = (step) =>
      byEntropy
        ? Math.min(step.model.entropy_bits / FULL_BITS, 1)
        : (1 - chosen(step).model_probability) ** 3;
    /** @param {number} index */
    const describe = (index) =>
      `${percent(chosen(steps[index]).model_probability)} likely, ${fixed(steps[index].model.entropy_bits)} bits`;
    this.#strip.show(
      steps.map((step) => step.token),
      at,
    );
    this.#strip.tint(steps.map(heat), describe);
    const overruled = steps.map(wasOverruled);
    this.#strip.mark("overruled", overruled);
    this.#overruled.hidden = !overruled.includes(true);
    this.#legend.textContent = byEntropy ? `decided to undecided (${FULL_BITS} bits)` : "likely to unlikely";
  }

  /**
   * @param {Step | undefined} step
   * @param {number} at
   */
  #showDetail(step, at) {
    if (step === this.#drawn.step && canFork() === this.#drawn.canFork) return;
    Object.assign(this.#drawn, { step, canFork: canFork() });
    this.#glanceEnds = performance.now() + GLANCE_MS;
    this.#position.textContent = step ? `step ${count(at + 1)}` : "";
    replace(
      this.#detail,
      ...(step ? stepDetail(step, at) : [note("Click a token of the reply to see its step.")]),
    );
  }

  /** @param {Branch | undefined} branch */
  #showRemarks(branch) {
    const { error = "", warnings = [] } = branch ?? {};
    const remarks = JSON.stringify([error, warnings]);
    if (remarks === this.#drawn.remarks) return;
    this.#drawn.remarks = remarks;
    replace(
      this.#remarks,
      error && failure(error),
      ...warnings.map((warning) => h("p", { class: "warning" }, warning)),
    );
  }

  /** @override */
  call() {
    const { route, body } = replyCall();
    return currentBranch()?.call ?? { route, body: { ...body, ...replyFields() } };
  }
}

customElements.define("loop-view", LoopView);
