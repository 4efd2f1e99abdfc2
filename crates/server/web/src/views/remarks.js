// What there is to say of the branch in view, beside its tokens.

/** @import { Branch } from "../core/branch.js" */
/** @import { Child } from "../core/dom.js" */
import { idsOf, sharedLength } from "../core/branch.js";
import { button, figures, h, note, warning } from "../core/dom.js";
import { count, excerpt, percent } from "../core/format.js";
import { model } from "../core/model.js";
import { state } from "../core/state.js";
import { choose, editable, generate, grow } from "../core/tree.js";
import { failed } from "../parts/answer.js";
import { labelled, menu } from "../parts/controls.js";
import { differenceList } from "../parts/differences.js";

/** @param {Branch} branch */
function againstStore({ plan: { stored }, steps, ending, message }) {
  if (!stored) return undefined;
  const [run, shared] = [`stored run ${excerpt(stored.id, 16)}`, sharedLength(stored.ids, idsOf(steps))];
  const isSame = ending.labels
    ? message.content === stored.text
    : shared === Math.max(stored.ids.length, steps.length);
  if (isSame) return h("p", { class: "note confirmed" }, `These are the tokens of ${run}, made again.`);
  return warning(
    `this parts from ${run} at step ${count(shared + 1)}. The store has: ${excerpt(stored.text, 2000)}`,
  );
}

/** @param {Branch} branch */
function choiceMenu({ plan }) {
  const n = Number(plan.request.n);
  if (!(n > 1)) return undefined;
  /** @type {[number, string][]} */
  const options = Array.from({ length: n }, (_, choice) => [choice, String(choice)]);
  /** @param {number} choice */
  const show = (choice) =>
    grow([{ ...plan, parent: plan.id, choice: choice || undefined, stored: undefined }], {});
  return labelled(
    `Choice, of ${count(n)}`,
    menu("Choice", options, () => plan.choice ?? 0, show),
  );
}

/**
 * @param {Branch} branch one that has ended
 * @returns {Child[]}
 */
export function remarks(branch) {
  const { plan, error, warnings, ending } = branch;
  if (branch.isForeign) {
    return [
      plan.stored && h("blockquote", {}, plan.stored.text),
      warning(
        `another model made this branch: its fingerprint is ${plan.fingerprint}, and this one's is ${model.fingerprint}`,
      ),
      button("Ask this model", () => generate(editable(plan).request)),
    ];
  }
  if (error) return failed(error);
  const labels = Object.entries(ending.labels ?? {}).sort((one, other) => other[1] - one[1]);
  return [
    labels.length > 0 && figures(labels.map(([text, share]) => [excerpt(text, 60), percent(share)])),
    labels.length > 0 && note("Labels are scored whole, so this reply has no steps."),
    againstStore(branch),
    choiceMenu(branch),
    ...warnings.map(warning),
  ];
}

/**
 * What has been changed in the editor since this branch was made.
 * @param {Branch} branch
 * @returns {Child[]}
 */
export function edits({ plan }) {
  const changes = differenceList(editable(plan), state);
  if (!changes) return [];
  return [
    h("p", {}, h("span", {}, "Not yet generated:"), changes),
    button("Revert", () => choose(plan)),
    button("Generate a branch", generate),
  ];
}
