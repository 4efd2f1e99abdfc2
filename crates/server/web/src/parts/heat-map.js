/** @import { Token } from "../core/types.js" */
import { h } from "../core/dom.js";
import { label } from "../core/format.js";
import { model } from "../core/model.js";
import { pixels } from "./pixels.js";

/** Up to this many columns have a label each, and the map scrolls sideways to give them room. */
const MAX_LABELS = 300;

/** @param {number} layer */
export const isRecurrent = (layer) => model.recurrent_layers.includes(layer);

/**
 * A row for each layer or head, and a column for each token.
 * @param {object} map
 * @param {string} map.name
 * @param {"layer" | "head"} map.by
 * @param {(number[] | undefined)[]} map.rows strengths from -1 to 1, or none for a layer that keeps a state
 * @param {Token[]} map.tokens
 * @param {(row: number, column: number) => string} map.value a cell's, in words
 * @param {(row: number) => void} [map.choose]
 */
export function heatMap({ name, by, rows, tokens, value, choose }) {
  /** @type {(row: number, column: number) => string} */
  const describe = (row, column) =>
    rows[row]
      ? `${by} ${row}, ${label(tokens[column])}: ${value(row, column)}`
      : `layer ${row} keeps a state, and has no attention weights`;
  const every = Math.ceil(rows.length / 10);
  const labelled = tokens.length <= MAX_LABELS;
  const strengths = rows.map((row) => row ?? tokens.map(() => 0));
  const blanks = rows.map((row, at) => !row && h("i", { class: "recurrent", "--row": at }));
  const keys =
    labelled &&
    h("div", { class: "keys", "aria-hidden": "true" }, ...tokens.map((token) => h("span", {}, label(token))));
  return h(
    "div",
    {
      class: `heat-map by-${by}`,
      "--rows": rows.length,
      "--columns": tokens.length,
      "data-few": tokens.length <= 10,
      "data-sparse": labelled,
      "data-chooses": choose !== undefined,
    },
    h(
      "div",
      { class: "rows", "aria-hidden": "true" },
      ...rows.map((_, row) =>
        h(
          "span",
          { class: by === "layer" && isRecurrent(row) && "recurrent" },
          row % every === 0 && String(row),
        ),
      ),
    ),
    h(
      "div",
      { class: "scroller" },
      h("div", {}, h("div", { class: "grid" }, pixels(strengths, name, describe, choose), ...blanks), keys),
    ),
  );
}
