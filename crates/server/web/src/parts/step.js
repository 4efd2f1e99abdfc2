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

/** Masks that keep a promise. */
const GUARANTEES = ["constraint", "bans", "closing"];

/** Those, and the masks that keep a reply's form. No pick can lift one. */
const MASKS = [...GUARANTEES, "tool_call", "thinking", "token_healing", "min_tokens", "ignore_eos"];

/** @param {Candidate} candidate */
export const isMasked = ({ removed_by }) => MASKS.includes(removed_by ?? "");

/** @param {Step} step */
export const wasOverruled = (step) => GUARANTEES.includes(step.candidates[0].removed_by ?? "");

/** @param {Candidate[]} all */
const distinct = (all) => [...new Map(all.map((each) => [each.id, each])).values()];

/**
 * The model's likeliest tokens, the likeliest survivors and the chosen one. Where a mask has removed some of the
 * first, the survivors are the real alternatives, so all that the step has are listed.
 * @param {Step} step
 * @param {number} rows
 */
export function listed(step, rows) {
  const likeliest = step.candidates.slice(0, rows);
  const survivors = step.survivors.slice(0, likeliest.some(isMasked) ? undefined : rows);
  return distinct([...likeliest, ...survivors, chosen(step)]).sort((a, b) => b.logit - a.logit);
}

/** @param {string} stage */
const stageName = (stage) => (stage === PICKED ? "given" : stage);

/** @param {Step} step */
export const spread = ({ model, final }) =>
  figures([
    ["Entropy", `${fixed(model.entropy_bits)} → ${fixed(final.entropy_bits)}`, "bits"],
    ["Effective choices", `${fixed(model.effective_choices, 1)} → ${fixed(final.effective_choices, 1)}`],
    ["Kept", count(final.kept)],
  ]);

/**
 * @param {Step} step
 * @param {number} rows
 * @param {(candidate: Candidate) => Child} [action]
 */
export function candidates(step, rows, action) {
  const shown = listed(step, rows);
  const widest = Math.max(...shown.flatMap((each) => [each.model_probability, each.final_probability]));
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
  return table("candidates", columns, shown.map(row));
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
export function draw({ draw, token, candidates, survivors, final, stages }) {
  if (stages.some(({ name }) => name === PICKED))
    return note("No draw: the request gave ", chip(token), " as one of the reply's first tokens.");
  if (draw === null)
    return note("No draw: at temperature 0 the likeliest survivor, ", chip(token), ", is taken.");
  const left = distinct([...survivors, ...candidates.filter((each) => !each.removed_by)]).sort(
    (a, b) => a.id - b.id,
  );
  // Without every survivor the places of the rest are unknown, and none is guessed.
  const complete = left.length === final.kept;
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
      ...(complete ? left.map(segment) : []),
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
