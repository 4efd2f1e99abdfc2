/** @import { Token } from "../core/types.js" */
import { h } from "../core/dom.js";
import { chip } from "../core/format.js";

/** A tree of more merges than this would not fit a phone's width, so it runs down the page. */
const MOST_ACROSS = 8;

/**
 * A token with the two that were merged to make it, and so on down to single characters.
 * @param {Token} token
 * @param {NonNullable<Token["merges"]>} merges in the order in which they were made
 */
export function mergeTree(token, merges) {
  const unused = new Set(merges.keys());
  /** @type {(part: Token, before: number) => HTMLElement} */
  const node = (part, before) => {
    const made = merges.findLastIndex(
      ({ joined }, at) => at < before && unused.has(at) && joined.id === part.id,
    );
    if (made < 0) return h("li", {}, chip(part));
    unused.delete(made);
    // Of two equal merges the left was made first, so the right is looked up first.
    const [right, left] = [node(merges[made].right, made), node(merges[made].left, made)];
    return h("li", {}, h("span", {}, chip(part), h("sup", {}, String(made + 1))), h("ul", {}, left, right));
  };
  const way = merges.length > MOST_ACROSS ? "down" : "across";
  return h("ul", { class: `merges ${way}`, tabindex: 0, "aria-label": "Merges" }, node(token, merges.length));
}
