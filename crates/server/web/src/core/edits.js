// A request's `edits`, as far as the page makes them: attention heads that are switched off.

/** @import { Request } from "./types.js" */
import { items, parsed } from "./json.js";
import { withFields } from "./request.js";

/** @param {Request} request */
const editTexts = ({ edits = "[]" }) => (edits.startsWith("[") ? items(edits) : [edits]);

/** @param {Request} request */
export const editList = (request) => editTexts(request).map(parsed);

/** @param {any} edit */
export const isHeadOff = (edit) =>
  edit?.site === "head" && edit.scale === 0 && Number.isInteger(edit.head) && !edit.positions && !edit.add;

/**
 * The request with a head switched off, or on again if it is off.
 * @param {Request} request
 * @param {number} layer
 * @param {number} head
 */
export function withHeadSwitched(request, layer, head) {
  const all = editTexts(request);
  const others = all.filter((text) => {
    const edit = parsed(text);
    return !(isHeadOff(edit) && edit.layer === layer && edit.head === head);
  });
  if (others.length === all.length) others.push(JSON.stringify({ site: "head", layer, head, scale: 0 }));
  return withFields(request, { edits: others.length > 0 ? `[${others}]` : null });
}
