// One step of the sampler, drawn from the engine's record of it.

/** @import { Child } from "../core/dom.js" */
/** @import { Candidate, Step } from "../core/types.js" */
import { bar, figures, h, note, table } from "../core/dom.js";
import { chip, count, counted, fixed, label, percent } from "../core/format.js";

/** @param {Step} step */
export const chosen = (step) =>
  /** @type {Candidate} */ (step.candidates.find(({ id }) => id === step.token.id));

/** The mask that gives a branch its first tokens. */
const PICKED = "start_token_ids";

/** @param {string} stage */
const stageName = (stage) => (stage === PICKED ? "your pick" : stage);

/** @param {Step} step */
export const spread = ({ model, final }) =>
  figures([
    ["Entropy", `${fixed(model.entropy_bits)} → ${fixed(final.entropy_bits)}`, "bits"],
    ["Effective choices", `${fixed(model.effective_choices, 1)} → ${fixed(final.effective_choices, 1)}`],
    ["Kept", count(final.kept)],
  ]);

/**
 * @param {Step} step
 * @param {number} rows how many of the likeliest to list beside the chosen one
 * @param {(candidate: Candidate) => Child} [action]
 */
export function candidates(step, rows, action) {
  const listed = step.candidates.filter(({ id }, rank) => rank < rows || id === step.token.id);
  const widest = Math.max(...listed.flatMap((each) => [each.model_probability, each.final_probability]));
  /** @param {Candidate} candidate */
  const row = (candidate) => {
    const { id, logit, model_probability, final_probability, removed_by } = candidate;
    const isChosen = id === step.token.id;
    const fate = removed_by
      ? h("span", { class: "stage" }, stageName(removed_by))
      : percent(final_probability);
    return h(
      "tr",
      { class: isChosen ? "chosen" : removed_by && "removed" },
      h("th", { scope: "row" }, chip(isChosen ? step.token : candidate), isChosen && h("em", {}, "chosen")),
      h("td", { class: "logit" }, fixed(logit)),
      h("td", { class: "bars" }, bar(model_probability / widest, "model"), bar(final_probability / widest)),
      h("td", { class: "model" }, percent(model_probability)),
      h("td", { class: "final" }, fate),
      action && h("td", { class: "action" }, action(candidate)),
    );
  };
  const columns = ["Token", "Logit", "Probability", "Model", "Sampler", ...(action ? ["Branch"] : [])];
  return table("candidates", columns, listed.map(row));
}

/**
 * How many tokens each stage left, on a logarithmic scale.
 * @param {Step} step
 * @param {number} [vocab] how many the model offered, where that is known
 */
export function funnel({ stages, model }, vocab) {
  const start = vocab
    ? [{ name: "model", kept: vocab, removed_mass: 0, entropy_bits: model.entropy_bits }]
    : [];
  const rows = [...start, ...stages];
  if (rows.length === 0)
    return note("No stage is active, so the draw is from these probabilities as they are.");
  const widest = Math.log1p(rows[0].kept);
  /** @param {Step["stages"][number]} stage */
  const row = ({ name, kept, removed_mass, entropy_bits }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, stageName(name)),
      h("td", { class: "bars" }, h("span", { "--share": Math.log1p(kept) / widest }, count(kept))),
      h("td", {}, removed_mass > 0 ? percent(removed_mass) : "–"),
      h("td", {}, fixed(entropy_bits)),
    );
  return table("funnel", ["Stage", "Tokens left", "Removed", "Bits"], rows.map(row));
}

/**
 * The line from 0 to 1 that the survivors share in order of id, and where the random number fell on it.
 * @param {Step} step
 */
export function draw({ draw, token, candidates, final, stages }) {
  if (stages.some(({ name }) => name === PICKED))
    return note("This branch starts here: you picked ", chip(token), ".");
  if (draw === null)
    return note("No draw: at temperature 0 the likeliest survivor, ", chip(token), ", is taken.");
  const survivors = candidates.filter((each) => !each.removed_by).sort((a, b) => a.id - b.id);
  // Without every survivor the places of the rest are unknown, and none is guessed.
  const complete = survivors.length === final.kept;
  /** @param {Candidate} each */
  const segment = (each) =>
    h(
      "span",
      {
        class: each.id === token.id && "chosen",
        "--share": each.final_probability,
        title: `${label(each)} ${percent(each.final_probability)}`,
      },
      each.final_probability > 0.09 && label(each),
    );
  return h(
    "div",
    { class: "draw" },
    h(
      "div",
      { class: complete ? "line" : "line unlisted", "--at": draw, "aria-hidden": "true" },
      ...(complete ? survivors.map(segment) : []),
    ),
    note(
      "The draw ",
      h("b", {}, fixed(draw, 4)),
      " fell on ",
      chip(token),
      `. The line holds ${counted(final.kept, "token")}, in order of id`,
      complete ? "." : ", too many to draw.",
    ),
  );
}
