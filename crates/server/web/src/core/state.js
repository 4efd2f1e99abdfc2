// All that the user has chosen. What the page shows follows from this alone, and from the server's answers to it.

/** @import { Plan, Request } from "./types.js" */
import { model, servedWith } from "./model.js";

const MAX_UNDOS = 200;

export const DEFAULTS = {
  view: "tokens",
  /** The selection: a step of the reply, or else a position in the prompt. -1 is none. */
  step: -1,
  token: -1,
  /** The step at the other end of a selection of several. */
  anchor: -1,
  /** Whether the selection's cause is in view. */
  cause: false,

  /** Of the model in view. */
  fingerprint: "",
  /** What the editor holds, and Generate sends. */
  request: /** @type {Request} */ ({}),
  /** Whether every turn is in view. */
  turns: false,
  /** A parent stands before its children. */
  branches: /** @type {Plan[]} */ ([]),
  /** The ids of the branch in view, and of the one beside it. */
  branch: -1,
  rival: -1,

  compare: "Γράψε την πρώτη γραμμή μιας ιστορίας με φαντάσματα.",
  ids: false,
  price_in: "",
  price_out: "",

  near: "sum",
  expression: "king - man + woman",
  words: "king, queen, prince, princess, cat, dog, horse, rabbit, red, green, blue, yellow, ghost, witch",
  depth: -1,

  layer: -1,
  /** -1 is the mean of all heads. */
  head: -1,
  skip_first: true,

  clean: "The capital of France is",
  corrupt: "The capital of Italy is",
  answer: " Paris",
  site: "residual",
  /** Whether those have been run. It takes a pass for each cell, so typing does not start it. */
  patch: false,

  /** What the documents were last asked. */
  question: "",
  decline_below: "",

  source: "model",
  logits: "Paris=8, Lyon=4.5, Marseille=4, cheese=-2",
  /** Empty means the server's example. */
  corpus: "",
  corpus_prompt: "the",

  color: "probability",
};

/** @typedef {typeof DEFAULTS} State */

/** @type {Record<string, string[]>} */
export const CHOICES = {
  view: ["tokens", "embeddings", "transformer", "sampler", "loop", "sources"],
  site: ["residual", "attention", "feed_forward", "head"],
  near: ["sum", "token"],
  source: ["model", "corpus", "logits"],
  color: ["probability", "entropy"],
};

export const NO_SELECTION = { step: -1, token: -1, anchor: -1, cause: false };

/** @type {State} */
export const state = { ...DEFAULTS };

/** What the user is told of the last thing that was opened. */
export const notices = { list: /** @type {string[]} */ ([]) };

/** @type {Set<() => void>} */
const watchers = new Set();
let notifying = false;

/** @param {() => void} watcher called after every change of the state, and every answer */
export const watch = (watcher) => watchers.add(watcher);

export function notify() {
  if (notifying) return;
  notifying = true;
  queueMicrotask(() => {
    notifying = false;
    for (const watcher of watchers) watcher();
  });
}

/** @param {string[]} list */
export function tell(list) {
  notices.list = list;
  notify();
}

/** @param {Partial<State>} changes */
function become(changes) {
  Object.assign(state, changes);
  Object.assign(model, servedWith(state.fingerprint));
  notify();
}

/** The user's work, which Undo brings back. */
const work = () => {
  const { fingerprint, request, branches, branch, rival, step, token, anchor, cause } = state;
  return { fingerprint, request, branches, branch, rival, step, token, anchor, cause };
};

/** @type {Record<"undo" | "redo", ReturnType<typeof work>[]>} */
export const stacks = { undo: [], redo: [] };
let lastGesture = "";

/**
 * @param {Partial<State>} changes
 * @param {string} gesture changes in a row that name the same one, as typing does, are undone together
 */
export function change(changes, gesture = "") {
  const { request, branches, fingerprint } = { ...state, ...changes };
  const isWork =
    request !== state.request || branches !== state.branches || fingerprint !== state.fingerprint;
  if (isWork && (!gesture || gesture !== lastGesture)) {
    stacks.undo = [...stacks.undo.slice(1 - MAX_UNDOS), work()];
    stacks.redo = [];
  }
  lastGesture = isWork ? gesture : "";
  become("step" in changes ? { anchor: -1, ...changes } : changes);
}

/** @param {"undo" | "redo"} way */
export function travel(way) {
  const then = stacks[way].pop();
  if (!then) return;
  stacks[way === "undo" ? "redo" : "undo"].push(work());
  lastGesture = "";
  become(then);
}
