// The tokens that the views share: those of the editor's prompt, then the reply in view if it answers that prompt.

/** @import { Branch } from "./branch.js" */
/** @import { Call, Fields, Step, Token, Tokenized } from "./types.js" */
import { inspect } from "./api.js";
import { Question } from "./question.js";
import { asBody, editsOf, isSame, promptOf } from "./request.js";
import { change, state } from "./state.js";
import { currentBranch } from "./tree.js";

export const sequence = {
  /** @type {Fields | null} what `prompt` is the tokens of; nothing if there is no text */
  fields: null,
  /** @type {Token[]} */
  prompt: [],
  /** @type {Branch | undefined} */
  branch: undefined,
  /** @type {Step[]} */
  reply: [],
  /** The position of the reply's first token. */
  replyStart: 0,
  /** @type {Token[]} */
  tokens: [],
  /** Whether these are still the tokens of an earlier text. */
  stale: true,
  error: "",
};

/** @type {Question<Tokenized>} */
const rendered = new Question();
/** @type {Question<Tokenized>} */
const fitted = new Question();

/** @param {number[]} prompt */
const withIds = (prompt) => ({ prompt, ...asBody(editsOf(state.request)) });

/** Brings the tokens into line with the state. */
export function followPrompt() {
  const [prompt, current] = [promptOf(state.request), currentBranch()];
  const branch =
    current?.plan.fingerprint === state.fingerprint && isSame(promptOf(current.plan.request), prompt)
      ? current
      : undefined;
  let fields = prompt.prompt === '""' && !branch ? null : asBody(prompt);
  let outcome = rendered.ask(fields && inspect("tokens", fields));
  // Under `drop_oldest` the model was given less than was sent.
  const given = branch?.promptIds;
  if (given && outcome?.answer && String(given) !== String(outcome.answer.tokens.map(({ id }) => id))) {
    fields = withIds(given);
    outcome = fitted.ask(inspect("tokens", fields));
  }
  Object.assign(sequence, { fields, stale: fields !== null && !outcome });
  if (sequence.stale) return;
  const tokens = outcome?.answer?.tokens ?? [];
  const reply = (tokens.length > 0 && branch?.visible) || [];
  const isHealed = reply[0]?.stages.some(({ name }) => name === "token_healing") ?? false;
  const replyStart = tokens.length - Number(isHealed);
  const all = [...tokens.slice(0, replyStart), ...reply.map((step) => step.token)];
  Object.assign(sequence, {
    prompt: tokens,
    branch,
    reply,
    replyStart,
    tokens: all,
    error: outcome?.error ?? "",
  });
}

/** The position that the user has selected, or -1. */
export function chosenPosition() {
  const { reply, replyStart } = sequence;
  if (state.step >= 0 && reply.length > 0) return replyStart + Math.min(state.step, reply.length - 1);
  return Math.min(state.token, replyStart - 1);
}

/** With none chosen, it is the last. */
export const selected = () => (chosenPosition() < 0 ? sequence.tokens.length - 1 : chosenPosition());

/** The same, for views of a token alone. With none chosen, the user's longest has the most to show. */
export function featured() {
  if (chosenPosition() >= 0) return chosenPosition();
  const lengths = sequence.prompt.map((token) => (token.from_template ? 0 : token.text.length));
  return lengths.indexOf(lengths.reduce((a, b) => Math.max(a, b), 0));
}

/** @param {number} position */
export const selectionAt = (position) =>
  position < sequence.replyStart
    ? { token: position, step: -1 }
    : { token: -1, step: position - sequence.replyStart };

/** @param {number} position */
export const select = (position) => change(selectionAt(position));

/** Whether the selection is at rest, on the tokens of the present text. */
export function isSettled() {
  const { branch, stale, reply } = sequence;
  const isGrowing = branch && branch.phase !== "ended" && !branch.paused;
  return !stale && !(isGrowing && (chosenPosition() < 0 || state.step >= reply.length));
}

/**
 * What an `Answer` about the tokens up to a position should show.
 * @param {(fields: Fields) => Call} ask
 */
export function aboutSelection(ask, position = selected()) {
  const { fields, prompt, tokens, replyStart, error } = sequence;
  if (!isSettled()) return null;
  if (position < 0 || !fields) return error ? "The prompt has no tokens." : "Type a prompt to begin.";
  const isPrompt = position === prompt.length - 1 && replyStart === prompt.length;
  return ask(isPrompt ? fields : withIds(tokens.slice(0, position + 1).map((token) => token.id)));
}
