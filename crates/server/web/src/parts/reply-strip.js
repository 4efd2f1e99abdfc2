/** @import { Step } from "../core/types.js" */
import { fixed, percent } from "../core/format.js";
import { state } from "../core/state.js";
import { chosen } from "./step.js";

/** The entropy that gets the strongest tint. */
export const FULL_BITS = 6;

/**
 * Shows steps as running text, tinted by probability or by entropy.
 * @param {import("./token-strip.js").TokenStrip} strip
 * @param {Step[]} steps
 * @param {number} selected
 */
export function showReply(strip, steps, selected = -1) {
  /** @param {Step} step */
  const heat = (step) =>
    state.color === "entropy"
      ? Math.min(step.model.entropy_bits / FULL_BITS, 1)
      : (1 - chosen(step).model_probability) ** 3;
  /** @param {Step} step */
  const title = (step) =>
    `${percent(chosen(step).model_probability)} likely, ${fixed(step.model.entropy_bits)} bits`;
  strip.show(
    steps.map((step) => step.token),
    selected,
    state.anchor,
  );
  strip.tint(steps.map(heat), steps.map(title));
}
