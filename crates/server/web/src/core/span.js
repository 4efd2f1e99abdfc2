// The part of a reply whose cause is asked for: a word, the tokens dragged over, a JSON value, or all of it.

/** @import { Branch } from "./branch.js" */
import { leaves, parsed } from "./json.js";
import { state } from "./state.js";

/** @typedef {{from: number, to: number}} Span steps, of which `to` is the first that is left out */

const WORDS = new Intl.Segmenter(undefined, { granularity: "word" });

/**
 * A reply's text with its thinking and its calls, and a way from characters to steps.
 * @param {Branch} branch
 */
function spelled({ steps }) {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let text = "";
  // A token that completes no character belongs to the one that it begins.
  const places = steps.map(({ token: { bytes = [] } }) => {
    const start = text.length;
    text += decoder.decode(Uint8Array.from(bytes), { stream: true });
    return { start, end: Math.max(text.length, start + Math.sign(bytes.length)) };
  });
  /** @type {(start: number, end: number) => Span} */
  const covering = (start, end) => ({
    from: places.findIndex((place) => place.end > start),
    to: places.findLastIndex((place) => place.start < end && place.start < place.end) + 1,
  });
  return { text, places, covering };
}

/**
 * @param {Branch} branch
 * @param {number} step
 * @returns {Span}
 */
function wordAt(branch, step) {
  const { text, places, covering } = spelled(branch);
  const { start, end } = places[step];
  const word = start < end ? WORDS.segment(text).containing(end - 1) : undefined;
  if (!word?.isWordLike) return { from: step, to: step + 1 };
  return covering(word.index, word.index + word.segment.length);
}

/**
 * @param {Branch} branch
 * @returns {Span | undefined} nothing until there is a whole reply
 */
export function selectedSpan(branch) {
  const { length } = branch.steps;
  if (!branch.over || branch.error || (length === 0 && !branch.ending.labels)) return undefined;
  if (state.step < 0 || length === 0) return { from: 0, to: length };
  const [step, anchor] = [state.step, state.anchor].map((at) => Math.min(at, length - 1));
  return anchor < 0 ? wordAt(branch, step) : { from: Math.min(step, anchor), to: Math.max(step, anchor) + 1 };
}

/**
 * The values of a reply that is JSON, and of its calls' arguments where they were written as JSON.
 * @param {Branch} branch
 * @returns {[name: string, span: Span][]}
 */
export function fieldSpans(branch) {
  const [{ text, covering }, { content, tool_calls = [] }] = [spelled(branch), branch.message];
  const documents = [{ name: "", arguments: content }, ...tool_calls.map((call) => call.function)];
  return documents.flatMap(({ name, arguments: whole }) => {
    const json = whole.trim();
    const offset = text.lastIndexOf(json);
    if (offset < 0 || !(parsed(json) instanceof Object)) return [];
    return leaves(json, name, offset).map(
      ({ pointer, start, end }) => /** @type {[string, Span]} */ ([pointer, covering(start, end)]),
    );
  });
}
