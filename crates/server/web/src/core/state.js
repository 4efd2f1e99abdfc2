// All that the user has chosen. It lives in the address's fragment, which is never sent to the server.

/** @import { Plan, Slider } from "./types.js" */

export const MAX_BRANCHES = 32;

/** These go into requests under the same names. The server's other sliders join them. */
export const SAMPLER_DEFAULTS = { temperature: 0.8, top_p: 0.9, sampler_order: "default", seed: 7 };

/** A link may set only what the page has a control for, since its fields end up in a copied command. */
const REPLY_FIELDS = ["max_tokens", "json_schema", "ban"];

const DEFAULTS = {
  view: "tokens",
  prompt: "Write the first line of a ghost story.",
  system: "",
  chat: true,
  /** A position in the prompt and the reply together. -1 is the last. */
  token: -1,

  compare: "Γράψε την πρώτη γραμμή μιας ιστορίας με φαντάσματα.",
  ids: false,
  price_in: "",
  price_out: "",

  /** Empty means the selected token. */
  expression: "king - man + woman",
  words: "king, queen, prince, princess, cat, dog, horse, rabbit, red, green, blue, yellow, ghost, witch",
  depth: -1,

  layer: -1,
  /** -1 is the mean of all heads. */
  head: -1,
  skip_first: true,

  source: "model",
  logits: "Paris=8, Lyon=4.5, Marseille=4, cheese=-2",
  /** Empty means the server's example. */
  corpus: "",
  corpus_prompt: "the",
  ...SAMPLER_DEFAULTS,

  max_tokens: 120,
  schema: "",
  ban: "",
  color: "probability",
  branches: /** @type {Plan[]} */ ([]),
  branch: 0,
};

/** @typedef {typeof DEFAULTS} State */

/** @type {Record<string, string[]>} */
const CHOICES = {
  view: ["tokens", "embeddings", "transformer", "sampler", "loop"],
  source: ["model", "corpus", "logits"],
  color: ["probability", "entropy"],
};

/** @type {State} */
export const state = { ...DEFAULTS };

/** @param {Slider[]} sliders the sampler's controls, as its stages describe them */
export function addSliders(sliders) {
  const added = Object.fromEntries(sliders.map((slider) => [slider.name, slider.default]));
  Object.assign(SAMPLER_DEFAULTS, { ...added, ...SAMPLER_DEFAULTS });
  for (const values of [DEFAULTS, state]) Object.assign(values, SAMPLER_DEFAULTS);
  REPLY_FIELDS.push(...Object.keys(SAMPLER_DEFAULTS));
}

/** @type {Set<() => void>} */
const watchers = new Set();
let notifying = false;
let saving = 0;

/** @param {() => void} watcher called after every change, of the state or of the tokens */
export const watch = (watcher) => watchers.add(watcher);

export function notify() {
  if (notifying) return;
  notifying = true;
  queueMicrotask(() => {
    notifying = false;
    for (const watcher of watchers) watcher();
  });
}

/** @param {Partial<State>} changes */
export function change(changes) {
  const moved = changes.view !== undefined && changes.view !== state.view;
  if (moved) save();
  Object.assign(state, changes);
  if (moved) history.pushState(null, "", link());
  // Browsers limit how often the address may change, and a slider would pass that limit.
  clearTimeout(saving);
  saving = setTimeout(save, 200);
  notify();
}

const save = () => history.replaceState(null, "", link());

/** The address that brings back the present state. */
export function link() {
  const defaults = /** @type {Record<string, unknown>} */ (DEFAULTS);
  const fields = new URLSearchParams();
  for (const [name, value] of Object.entries(state)) {
    const text = JSON.stringify(value);
    if (text !== JSON.stringify(defaults[name])) fields.set(name, typeof value === "string" ? value : text);
  }
  return new URL(`#${fields}`, location.href).href;
}

/** Takes the state from the address, and returns the names whose values could not be read. */
export function restore() {
  clearTimeout(saving);
  const fields = new URLSearchParams(location.hash.slice(1));
  const unread = [];
  for (const [name, fallback] of Object.entries(DEFAULTS)) {
    const text = fields.get(name);
    const value = text === null ? fallback : read(name, text, fallback);
    if (value === undefined) unread.push(name);
    Object.assign(state, { [name]: value ?? fallback });
  }
  notify();
  return unread;
}

/**
 * @param {string} name
 * @param {string} text
 * @param {unknown} fallback
 */
function read(name, text, fallback) {
  if (typeof fallback === "string") return (CHOICES[name]?.includes(text) ?? true) ? text : undefined;
  try {
    const value = JSON.parse(text);
    if (name === "branches") return value.length <= MAX_BRANCHES && value.every(isPlan) ? value : undefined;
    const isIndex = fallback === -1 || name === "branch";
    return typeof value === typeof fallback && (!isIndex || Number.isInteger(value)) ? value : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {any} plan
 * @param {number} index
 */
function isPlan({ fields, parent, at, token }, index) {
  const forks = [parent, at, token].every((value) => Number.isInteger(value) && value >= 0) && parent < index;
  const known =
    fields?.constructor === Object && Object.keys(fields).every((name) => REPLY_FIELDS.includes(name));
  return known && (index === 0 ? parent === undefined : forks);
}
