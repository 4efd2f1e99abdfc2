/** @import { Child } from "../core/dom.js" */
import { button, h } from "../core/dom.js";
import { editList, isHeadOff, withHeadSwitched } from "../core/edits.js";
import { sequence } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { generate } from "../core/tree.js";

/**
 * Makes the reply as it is, if there is none yet, and under it the one with the head switched.
 * @param {number} layer
 * @param {number} head
 */
function flip(layer, head) {
  if (!sequence.branch) generate(state.request, {});
  generate(withHeadSwitched(state.request, layer, head), { rival: state.branch });
}

/**
 * A switch for the chosen head, and one for each head that is off.
 * @param {number} layer
 * @param {number} head -1 if none is chosen
 * @returns {Child[]}
 */
export function headSwitches(layer, head) {
  const off = editList(state.request).filter(isHeadOff);
  const isOn = head >= 0 && !off.some((edit) => edit.layer === layer && edit.head === head);
  if (!isOn && off.length === 0) return [];
  /** @type {(way: string, edit: {layer: number, head: number}) => HTMLElement} */
  const lever = (way, { layer, head }) =>
    button(`Switch ${way} head ${head} of layer ${layer}`, () => flip(layer, head), {
      "data-focus": `head-${layer}-${head}`,
    });
  return [
    h(
      "p",
      {},
      off.length > 0
        ? "All that is shown runs without the heads that are off."
        : "What would it say without this head?",
    ),
    ...off.map((edit) => lever("on", edit)),
    isOn && lever("off", { layer, head }),
    off.length > 0 && sequence.branch && button("Compare the replies", () => change({ view: "loop" })),
  ];
}
