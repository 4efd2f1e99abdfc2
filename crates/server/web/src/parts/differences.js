// How one request differs from another, in a few words each.

/** @import { Message, Request } from "../core/types.js" */
import { h } from "../core/dom.js";
import { editList, isHeadOff } from "../core/edits.js";
import { excerpt } from "../core/format.js";
import { servedWith } from "../core/model.js";
import { differing, inForce, lastText, messagesOf } from "../core/request.js";

/** How many characters are quoted around a change, and of it. */
const AROUND = 12;
const MOST = 44;

/** @typedef {[name: string, before: string, after: string]} Difference */

/**
 * How many items two lists share at their start, and how many more at their end.
 * @param {ArrayLike<string>} one
 * @param {ArrayLike<string>} other
 */
function sharedEnds(one, other) {
  const most = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && one[start] === other[start]) start++;
  while (start + end < most && one[one.length - 1 - end] === other[other.length - 1 - end]) end++;
  return [start, end];
}

/**
 * Two texts, each cut to the place where they differ.
 * @param {string} before
 * @param {string} after
 * @returns {[string, string]}
 */
function around(before, after) {
  const texts = [[...before], [...after]];
  const [start, end] = sharedEnds(texts[0], texts[1]).map((shared) =>
    shared > 2 * AROUND ? shared - AROUND : 0,
  );
  /** @param {string[]} text */
  const cut = (text) =>
    (start ? "…" : "") + excerpt(text.slice(start, text.length - end).join("") + (end ? "…" : ""), MOST);
  return [cut(texts[0]), cut(texts[1])];
}

/** @type {(texts: [string, string]) => [string, string]} */
const inQuotes = ([before, after]) => [`“${before}”`, `“${after}”`];

/**
 * @param {Message[]} before
 * @param {Message[]} after
 * @returns {Difference[]}
 */
function ofTurns(before, after) {
  const [olds, news] = [before, after].map((messages) => messages.map((message) => JSON.stringify(message)));
  const [start, end] = sharedEnds(olds, news);
  const [gone, come] = [before, after].map((messages) => messages.slice(start, messages.length - end));
  return Array.from({ length: Math.max(gone.length, come.length) }, (_, at) => at).flatMap((at) => {
    const [old, now, name] = [
      gone[at],
      come[at],
      after.length + before.length > 2 ? `turn ${start + at + 1}` : "prompt",
    ];
    /** @param {Message | undefined} message */
    const whole = (message) => (message ? `${message.role} “${excerpt(message.content, MOST)}”` : "none");
    if (!old || !now) return [/** @type {Difference} */ ([name, whole(old), whole(now)])];
    if (old.content !== now.content) return [[name, ...inQuotes(around(old.content, now.content))]];
    return olds[start + at] === news[start + at]
      ? []
      : [[name, ...around(olds[start + at], news[start + at])]];
  });
}

/** @type {(request: Request, name: string) => string} */
const valueInWords = (request, name) => inForce(request, name)?.replace(/^(?:\[\]|\{\})$/, "none") ?? "none";

/** @param {Request} request */
function editsInWords(request) {
  /** @param {any} edit */
  const inWords = (edit) =>
    isHeadOff(edit)
      ? `head ${edit.head} of layer ${edit.layer} off`
      : excerpt(JSON.stringify(edit), 2 * MOST);
  return editList(request).map(inWords).join(", ") || "none";
}

/**
 * @param {Request} before
 * @param {Request} after
 * @returns {Difference[]}
 */
function differences(before, after) {
  return differing(before, after).flatMap((name) => {
    if (name === "messages" && before.messages && after.messages)
      return ofTurns(messagesOf(before), messagesOf(after));
    if (name === "messages")
      return [before.messages ? ["read as", "chat", "plain text"] : ["read as", "plain text", "chat"]];
    if (name === "edits") return [[name, editsInWords(before), editsInWords(after)]];
    if (name !== "prompt") return [[name, ...around(valueInWords(before, name), valueInWords(after, name))]];
    const texts = /** @type {const} */ ([lastText(before), lastText(after)]);
    return texts[0] === texts[1] ? [] : [[name, ...inQuotes(around(...texts))]];
  });
}

/**
 * @param {{request: Request, fingerprint: string}} before a branch's plan, or the state
 * @param {{request: Request, fingerprint: string}} after
 */
export function differenceList(before, after) {
  const all = differences(before.request, after.request);
  const [one, other] = [before, after].map(({ fingerprint }) => servedWith(fingerprint)?.name ?? fingerprint);
  if (one !== other) all.unshift(["model", one, other]);
  const items = all.map(([name, old, now]) =>
    h("span", {}, h("b", {}, name), " ", h("del", {}, old), " → ", h("ins", {}, now)),
  );
  return items.length > 0 && h("span", { class: "differences" }, ...items);
}
