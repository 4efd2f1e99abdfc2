/** @import { Branch } from "../core/branch.js" */
/** @import { Candidate, Step } from "../core/types.js" */
import { inspect } from "../core/api.js";
import { idsOf } from "../core/branch.js";
import { button, h, note, redraw } from "../core/dom.js";
import { label } from "../core/format.js";
import { Question } from "../core/question.js";
import { only } from "../core/request.js";
import { followPrompt, selectionAt, sequence } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { choose, take } from "../core/tree.js";
import { failed } from "../parts/answer.js";
import { candidates, draw, funnel, isMasked, listed, spread } from "../parts/step.js";

const ROWS = 8;

/**
 * Opens another view on the position that predicted a step, with the branch's own request in the editor.
 * @param {Branch} branch
 * @param {number} at
 * @param {Partial<typeof state>} changes
 */
function lookBehind(branch, at, changes) {
  choose(branch.plan);
  const ids = branch.promptIds;
  followPrompt();
  const first =
    sequence.stale && ids ? { step: -1, token: ids.length - 1 } : selectionAt(sequence.replyStart - 1);
  change({ ...changes, ...(at > 0 ? { step: at - 1, token: -1 } : first) });
}

/** One step of the branch in view, with the other tokens that could be taken there. */
export class StepDetail extends HTMLElement {
  /** @type {Question<{allowed: number[]}>} */
  #question = new Question();

  /**
   * @param {Branch | undefined} branch
   * @param {number} at
   */
  show(branch, at) {
    const step = branch?.visible[at];
    if (!branch || !step) {
      this.setAttribute("aria-busy", "false");
      return redraw(this, [], () => [note("Click a token of the reply to see its step.")]);
    }
    const rivals = listed(step, ROWS).filter((each) => each.id !== step.token.id && !isMasked(each));
    const tokens = rivals.map(({ id }) => id);
    // A ban meets a token only once it is drawn, so the step cannot say which would be turned down.
    const guards = only(branch.plan.request, (_, group) =>
      ["Bans", "Constraints", "Tools"].includes(group ?? ""),
    );
    const after = idsOf(branch.steps.slice(0, at));
    const call = Object.keys(guards).length > 0 && inspect("allowed", { ...branch.fields, after, tokens });
    const outcome = this.#question.ask(call || null);
    this.setAttribute("aria-busy", String(Boolean(call && !outcome)));
    const allowed = call ? (outcome?.answer?.allowed ?? []) : tokens;
    redraw(this, [branch, step, outcome], () => [
      ...this.#parts(step, at, allowed, branch.model?.vocab),
      ...(outcome?.error ? failed(outcome.error) : []),
      h(
        "div",
        { class: "row" },
        button("What was it attending to?", () => lookBehind(branch, at, { view: "transformer" })),
        button("Try other settings here", () => lookBehind(branch, at, { view: "sampler", source: "model" })),
      ),
    ]);
  }

  /**
   * @param {Step} step
   * @param {number} at
   * @param {number[]} allowed
   * @param {number} [vocab]
   */
  #parts(step, at, allowed, vocab) {
    /** @param {Candidate} candidate */
    const action = (candidate) =>
      allowed.includes(candidate.id) &&
      button("Take", () => take(at, candidate.id), {
        "aria-label": `Branch with ${label(candidate)}`,
        "data-focus": candidate.id,
      });
    return [spread(step), candidates(step, ROWS, action), funnel(step, vocab), draw(step)];
  }
}

customElements.define("step-detail", StepDetail);
