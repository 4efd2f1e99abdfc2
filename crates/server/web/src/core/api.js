// Requests to the server that sent this page. Routes are relative, so it also works behind a path prefix.

/** @import { Call, Chunk } from "./types.js" */

const KEY = "pellucid.key";

export const needsKey = document.documentElement.dataset.needsKey === "true";

/** The API key lasts as long as the tab, and never enters the address or a copied command. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (/** @type {string} */ value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} route
 * @param {RequestInit} options
 */
async function send(route, options) {
  const headers = new Headers({ "content-type": "application/json" });
  if (key.get()) headers.set("authorization", `Bearer ${key.get()}`);
  const response = await fetch(route, { ...options, headers }).catch(() => {
    throw new Error("the server does not answer\n  check that `pellucid serve` is still running");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  throw new Refusal(answer?.error?.message ?? `the server answered ${response.status}`, response.status);
}

/** @param {string} route */
export const get = async (route) => (await send(route, {})).json();

/** @param {Call} call */
export const post = async ({ route, body }) =>
  (await send(route, { method: "POST", body: JSON.stringify(body) })).json();

/**
 * @param {string} name
 * @param {Call["body"]} body
 * @returns {Call}
 */
export const inspect = (name, body) => ({ route: `v1/inspect/${name}`, body });

/**
 * The chunks of a streamed reply.
 * @param {Call} call
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* stream({ route, body }, signal) {
  const response = await send(route, {
    method: "POST",
    body: JSON.stringify({ ...body, stream: true }),
    signal,
  });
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
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  if (!complete) throw new Error("the connection closed before the reply had ended");
}
