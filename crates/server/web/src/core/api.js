// Requests to the server that sent this page. Routes are relative, so it also works behind a path prefix.

/** @import { Call, Chunk, Token } from "./types.js" */
import { stringify } from "./json.js";
import { addressedTo, model, served } from "./model.js";

const KEY = "pellucid.key";

/** The API key lasts as long as the tab, and never enters the address or a copied command. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (/** @type {string} */ value) => sessionStorage.setItem(KEY, value),
};

/** What the page does when the server is no longer the one that it knew. Each holds up the request. */
export const interruptions = {
  /** @type {(refusal: string) => Promise<void>} */
  needsKey: async () => {},
  /** @type {() => Promise<void>} */
  hasOtherModel: async () => {},
};

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {Call} call */
export const addressee = ({ body }) => served.find(({ name }) => name === body?.model) ?? model;

/**
 * @param {Call} call
 * @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
async function send(call, signal) {
  const [headers, sentKey] = [new Headers({ "content-type": "application/json" }), key.get()];
  if (sentKey) headers.set("authorization", `Bearer ${sentKey}`);
  const body = call.body && stringify({ ...call.body, expect_fingerprint: addressee(call).fingerprint });
  const options = body ? { method: "POST", body } : {};
  const response = await fetch(call.route, { ...options, headers, signal }).catch(() => {
    throw new Error("the server does not answer\n  check that `pellucid serve` is still running");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const message = answer?.error?.message ?? `the server answered ${response.status}`;
  if (response.status === 401) {
    if (key.get() === sentKey) await interruptions.needsKey(sentKey ? message : "");
    return send(call, signal);
  }
  if (answer?.error?.code === "other_fingerprint") await interruptions.hasOtherModel();
  throw new Error(message);
}

/**
 * An answer's JSON, unparsed.
 * @param {Call} call
 */
export const answerText = async (call) => (await send(call)).text();

/**
 * @param {Call} call
 * @param {AbortSignal} [signal]
 */
export const post = async (call, signal) => parse(await (await send(call, signal)).text(), call);

/**
 * @param {string} name
 * @param {Call["body"]} body
 * @returns {Call}
 */
export const inspect = (name, body) => ({ route: `v1/inspect/${name}`, body: { ...addressedTo(), ...body } });

/** Asks what is served. */
export async function describeModels() {
  const first = await post({ route: "v1/inspect/model" });
  const others = first.models
    .filter((/** @type {string} */ name) => name !== first.name)
    .map((/** @type {string} */ model) =>
      post({ route: `v1/inspect/model?${new URLSearchParams({ model })}` }),
    );
  served.push(first, ...(await Promise.all(others)));
  Object.assign(model, first);
}

/** @type {Map<string, number[] | undefined>} by fingerprint and id */
const knownBytes = new Map();

/**
 * Parses an answer. A token that is part of a character has no text to show, so it gets its bytes.
 * @param {string} text
 * @param {Call} call
 */
async function parse(text, call) {
  if (!text.includes("\ufffd")) return JSON.parse(text);
  /** @type {Token[]} */
  const partial = [];
  const answer = JSON.parse(text, (_, value) => {
    if (Number.isInteger(value?.id) && value.text?.includes("\ufffd") && !value.bytes) partial.push(value);
    return value;
  });
  const { fingerprint } = addressee(call);
  /** @param {number} id */
  const keyOf = (id) => `${fingerprint} ${id}`;
  const unknown = [...new Set(partial.map(({ id }) => id))].filter((id) => !knownBytes.has(keyOf(id)));
  if (unknown.length > 0) {
    const { tokens } = await post(inspect("tokens", { ...addressedTo(fingerprint), prompt: unknown }));
    for (const { id, bytes } of tokens) knownBytes.set(keyOf(id), bytes);
  }
  for (const token of partial) token.bytes = knownBytes.get(keyOf(token.id));
  return answer;
}

/**
 * The chunks of a streamed reply.
 * @param {Call} call
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* stream(call, signal) {
  const response = await send({ ...call, body: { ...call.body, stream: true } }, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let complete = false;
  while (reader) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) break;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const data of lines.filter((line) => line.startsWith("data:")).map((line) => line.slice(5).trim())) {
      complete = data === "[DONE]";
      if (complete) continue;
      const chunk = await parse(data, call);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  if (!complete) throw new Error("the connection closed before the reply had ended");
}
