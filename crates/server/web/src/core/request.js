// A request: the prompt and every field that is set, each as the JSON text that will be sent. It is never changed in place.

/** @import { Call, Fields, Message, Request } from "./types.js" */
import { parsed, Raw } from "./json.js";
import { addressedTo, fieldNamed, model } from "./model.js";

const INPUTS = ["prompt", "messages"];

/**
 * @param {Request} request
 * @param {Record<string, string | null | undefined>} changes a field without a text is removed
 * @returns {Request}
 */
export const withFields = (request, changes) =>
  Object.fromEntries(
    Object.entries({ ...request, ...changes }).flatMap(([name, text]) => (text ? [[name, text]] : [])),
  );

/**
 * @param {Request} request
 * @param {(name: string, group?: string) => unknown} wanted
 * @returns {Request}
 */
export const only = (request, wanted) =>
  Object.fromEntries(Object.entries(request).filter(([name]) => wanted(name, fieldNamed(name)?.group)));

/**
 * The names of the fields in which two requests differ.
 * @param {Request} one
 * @param {Request} other
 */
export const differing = (one, other) =>
  Object.keys({ ...one, ...other }).filter((name) => one[name] !== other[name]);

/** @type {(one: Request, other: Request) => boolean} */
export const isSame = (one, other) => differing(one, other).length === 0;

/** @param {Request} request */
export const settingsOf = (request) => only(request, (name) => !INPUTS.includes(name));

/**
 * All that decides the prompt's tokens, and what the model makes of them.
 * @param {Request} request
 */
export const promptOf = (request) =>
  only(
    request,
    (name, group) =>
      INPUTS.includes(name) ||
      (["Tools", "Prompt", "Edits"].includes(group ?? "") && name !== "start_token_ids"),
  );

/**
 * What a request changes in the forward pass.
 * @param {Request} request
 */
export const editsOf = (request) => only(request, (_, group) => group === "Edits");

/** @type {WeakMap<Request, Message[]>} */
const conversations = new WeakMap();

/** @param {Request} request */
export function messagesOf(request) {
  if (!conversations.has(request)) conversations.set(request, JSON.parse(request.messages ?? "[]"));
  return conversations.get(request) ?? [];
}

/** @param {Message[]} messages */
export const isOneTurn = (messages) =>
  ["user", "system,user"].includes(messages.map(({ role }) => role).join());

/**
 * The last message, or the plain text.
 * @param {Request} request
 * @returns {string}
 */
export function lastText(request) {
  if (request.messages) return messagesOf(request).at(-1)?.content ?? "";
  return hasPromptIds(request) ? request.prompt : JSON.parse(request.prompt);
}

/** @param {Request} request */
export const hasPromptIds = ({ prompt }) => prompt?.startsWith("[") ?? false;

/**
 * The value that a field has if the request does not set it.
 * @param {Request} request
 * @param {string} name
 */
export function defaultOf(request, name) {
  const value = (model.presets[parsed(request.preset)] ?? model.defaults)[name];
  return value === undefined || value === null ? undefined : JSON.stringify(value);
}

/** @type {(request: Request, name: string) => string | undefined} */
export const inForce = (request, name) => request[name] ?? defaultOf(request, name);

export const drawSeed = () => String(crypto.getRandomValues(new Uint32Array(1))[0]);

/**
 * A seed that the server drew could not be shown, shared or kept by a branch, so the page draws it.
 * @param {Request} request
 * @returns {Request}
 */
export const seeded = (request) =>
  (parsed(request.seed) ?? -1) === -1 ? { ...request, seed: drawSeed() } : request;

/** @param {Request} request */
export const reseeded = (request) => ({
  ...request,
  seed: /^-?\d+$/.test(request.seed) ? String(BigInt.asUintN(64, BigInt(request.seed) + 1n)) : drawSeed(),
});

/**
 * The request without what is written in token ids, which mean something else to another model.
 * @param {Request} request
 */
export function withoutIds(request) {
  const rest = only(request, (name) => name !== "logit_bias" && fieldNamed(name)?.kind !== "token_ids");
  return hasPromptIds(rest) ? withFields(rest, { prompt: '""', raw: null }) : rest;
}

/**
 * @param {Request} request
 * @returns {Fields}
 */
export const asBody = (request) =>
  Object.fromEntries(Object.entries(request).map(([name, text]) => [name, new Raw(text)]));

/**
 * @param {Request} request
 * @param {number[]} [start] the reply's first tokens
 * @param {string} [fingerprint] of the model to ask
 * @returns {Call}
 */
export function replyCall(request, start, fingerprint) {
  const body = { ...addressedTo(fingerprint), ...asBody(request), ...(start && { start_token_ids: start }) };
  if (request.messages) return { route: "v1/chat/completions", body };
  // The older route has a `max_tokens` of its own, and takes no tools.
  if (request.max_tokens && !request.tools && !request.raw) return { route: "v1/completions", body };
  return { route: "v1/chat/completions", body: { raw: true, ...body } };
}

/** @param {any} message */
function isMessage(message) {
  const isText = (/** @type {unknown} */ text) => typeof text === "string";
  /** @param {any} call */
  const isCall = (call) => [call?.id, call?.function?.name, call?.function?.arguments].every(isText);
  const { role, content, reasoning_content = "", tool_call_id = "", tool_calls = [] } = message ?? {};
  const hasCalls = Array.isArray(tool_calls) && tool_calls.every(isCall);
  return hasCalls && [role, content, reasoning_content, tool_call_id].every(isText);
}

/**
 * Whether the page can show this. A link may set only what has a control, since it ends up in a copied command.
 * @param {Request} request
 */
export function isRequest(request) {
  const isField = (/** @type {[string, unknown]} */ [name, text]) =>
    typeof text === "string" && parsed(text) !== undefined && (INPUTS.includes(name) || fieldNamed(name));
  const [messages, prompt] = [parsed(request.messages), parsed(request.prompt)];
  const hasInput = request.messages
    ? !request.prompt && Array.isArray(messages) && messages.length > 0 && messages.every(isMessage)
    : typeof prompt === "string" || hasPromptIds(request);
  return Object.entries(request).every(isField) && hasInput;
}
