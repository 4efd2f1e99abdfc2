// The tokens that every view shares: the prompt's, then those of the branch in view.

/** @import { Call, Fields, Model, Plan, Token } from "./types.js" */
import { inspect, messageOf, post } from "./api.js";
import { Branch } from "./branch.js";
import { change, MAX_BRANCHES, notify, SAMPLER_DEFAULTS, state } from "./state.js";

/** Filled in before any view is made. */
export const model = /** @type {Model} */ ({});

export const sequence = {
  /** @type {Token[]} */
  prompt: [],
  /** Whether `prompt` is still that of an earlier text. */
  stale: true,
  error: "",
  /** @type {Branch[]} */
  branches: [],
};

export const isChat = () => state.chat && model.chat;

/** @returns {Fields} the prompt as request fields */
export function promptFields() {
  if (!isChat()) return { prompt: state.prompt };
  const system = state.system ? [{ role: "system", content: state.system }] : [];
  return { messages: [...system, { role: "user", content: state.prompt }] };
}

/** Every setting is sent, so that no default of the model's is in force unseen. */
export const samplerFields = () =>
  Object.fromEntries(Object.entries(state).filter(([name]) => name in SAMPLER_DEFAULTS));

/** @returns {Fields} */
export function replyFields() {
  const ban = state.ban.split(/\r?\n/).filter((line) => line.trim());
  return {
    ...samplerFields(),
    max_tokens: state.max_tokens,
    // The server reads a schema given as text, and says what is wrong with it.
    json_schema: state.schema.trim() || undefined,
    ban: ban.length > 0 ? ban : undefined,
  };
}

/** @returns {Call} */
export const replyCall = () => ({
  route: isChat() ? "v1/chat/completions" : "v1/completions",
  body: promptFields(),
});

/** @returns {Branch | undefined} */
export const currentBranch = () => sequence.branches[state.branch] ?? sequence.branches[0];

export const allTokens = () => [
  ...sequence.prompt,
  ...(currentBranch()?.visible ?? []).map((step) => step.token),
];

/** The selected position, or -1 if there are no tokens. */
export function selected() {
  const last = allTokens().length - 1;
  return state.token < 0 ? last : Math.min(state.token, last);
}

/** The same, for views of a token alone. With none chosen, the user's longest has the most to show. */
export function featured() {
  const lengths = sequence.prompt.map((token) => (token.from_template ? 0 : token.text.length));
  return state.token < 0 ? lengths.indexOf(lengths.reduce((a, b) => Math.max(a, b), 0)) : selected();
}

/**
 * The tokens up to a position, as request fields.
 * @param {number} position
 * @returns {Fields | null} null while they are still on their way
 */
export function fieldsUpTo(position) {
  const tokens = allTokens();
  const branch = currentBranch();
  const moving = branch?.running && !branch.paused && (state.token < 0 || state.token >= tokens.length);
  if (sequence.stale || moving) return null;
  if (position === sequence.prompt.length - 1) return promptFields();
  return { prompt: tokens.slice(0, position + 1).map((token) => token.id) };
}

/** Starts a new tree with the present settings. */
export function generate() {
  drop(0);
  change({ view: "loop", branches: [{ fields: replyFields() }], branch: 0, token: -1 });
  follow();
}

/**
 * Adds a branch that takes `token` at step `at` of the one in view.
 * @param {number} at
 * @param {number} token
 */
export function fork(at, token) {
  let parent = currentBranch();
  // A step before a branch's own fork belongs to an ancestor.
  while (parent?.parent && at <= parent.at) parent = parent.parent;
  if (!parent || !canFork()) return;
  /** @type {Plan} */
  const plan = { fields: replyFields(), parent: sequence.branches.indexOf(parent), at, token };
  const known = state.branches.findIndex((other) => JSON.stringify(other) === JSON.stringify(plan));
  const branches = known < 0 ? [...state.branches, plan] : state.branches;
  change({ branches, branch: known < 0 ? branches.length - 1 : known });
}

export const canFork = () => state.branches.length < MAX_BRANCHES;

/** @param {number} first */
function drop(first) {
  for (const branch of sequence.branches.splice(first)) branch.cancel();
}

let followed = "";
let tokenizing = false;
let framePending = false;

/** However fast steps come, the page is drawn once a frame. */
function notifyNextFrame() {
  if (framePending) return;
  framePending = true;
  requestAnimationFrame(() => {
    framePending = false;
    notify();
  });
}

/** Brings the tokens and the branches into line with the state. */
export function follow() {
  const wanted = JSON.stringify(promptFields());
  if (wanted !== followed) {
    followed = wanted;
    sequence.stale = true;
    drop(0);
    tokenize();
  }
  const { branches } = sequence;
  const differs = branches.findIndex(
    ({ plan }, at) => JSON.stringify(plan) !== JSON.stringify(state.branches[at]),
  );
  if (differs >= 0) drop(differs);
  for (const plan of state.branches.slice(branches.length)) {
    branches.push(new Branch(plan, branches[plan.parent ?? -1], replyCall(), notifyNextFrame));
  }
}

export async function tokenize() {
  if (tokenizing) return;
  tokenizing = true;
  for (let asked = ""; asked !== followed; ) {
    asked = followed;
    try {
      sequence.prompt = (await post(inspect("tokens", promptFields()))).tokens;
      sequence.error = "";
    } catch (error) {
      sequence.prompt = [];
      sequence.error = messageOf(error);
    }
  }
  tokenizing = false;
  sequence.stale = false;
  notify();
}
