// Opens what was not made on this page: a pasted request, or a stored run. The server reads both, as it would to answer.

/** @import { Fields, Plan, Request } from "./types.js" */
import { answerText, inspect, messageOf, post } from "./api.js";
import { readCurl } from "./curl.js";
import { items, members, Raw } from "./json.js";
import { addressedTo, model, served, servedWith } from "./model.js";
import { hasPromptIds, seeded, withFields } from "./request.js";
import { NO_SELECTION } from "./state.js";
import { editable, grow } from "./tree.js";

/** @type {Record<string, string>} */
export const APIS = {
  "/v1/chat/completions": "Chat Completions",
  "/v1/responses": "Responses",
  "/v1/messages": "Anthropic's Messages",
  "/v1/completions": "Completions",
  "/v1/ask": "A question to the documents",
};

/**
 * The route that a body looks meant for.
 * @param {any} body
 */
function guessRoute(body) {
  if (["input", "instructions", "previous_response_id"].some((name) => name in body)) return "/v1/responses";
  if ("question" in body) return "/v1/ask";
  if (!("messages" in body)) return "/v1/completions";
  const blocks = [body.messages].flat().flatMap((message) => message?.content);
  const signs = [
    ["system", "stop_sequences", "thinking", "output_config"].some((name) => name in body),
    [body.tools].flat().some((tool) => tool?.input_schema),
    blocks.some((block) => ["tool_use", "tool_result", "thinking"].includes(block?.type)),
  ];
  return signs.includes(true) ? "/v1/messages" : "/v1/chat/completions";
}

/**
 * The route and the body of a request's JSON, of its curl command, or of a row in OpenAI's Batch format.
 * @param {string} pasted
 * @returns {{url: string, body: string}}
 */
export function readPasted(pasted) {
  const text = pasted.trim().replace(/^```\w*\n|\n```$/g, "");
  let { address, body } = /^(?:\$ +)?curl\b/.test(text)
    ? readCurl(text.replace(/^\$ +/, ""))
    : { address: "", body: text };
  let value;
  try {
    value = JSON.parse(body);
  } catch (error) {
    throw new Error(`the request is not valid JSON: ${messageOf(error)}`);
  }
  if (value?.constructor !== Object)
    throw new Error("a request is a JSON object, or a curl command that sends one");
  if (typeof value.url === "string" && value.body?.constructor === Object) {
    [address, body, value] = [value.url, members(body).body, value.body];
  }
  const named = Object.keys(APIS).find((route) => address.includes(route.slice("/v1".length)));
  return { url: named ?? guessRoute(value), body };
}

/**
 * @param {Fields} body
 * @param {string} fingerprint of the model that is to read it
 * @returns {Promise<{requests: Request[], remarks: string[]}>}
 */
async function translate(body, fingerprint) {
  const answer = members(await answerText(inspect("request", { ...addressedTo(fingerprint), ...body })));
  const requests = items(answer.requests).map((text) => {
    const own = members(text);
    const unset = Object.keys(own).filter((name) => own[name] === "null");
    const request = withFields(own, {
      ...Object.fromEntries(unset.map((name) => [name, null])),
      trace: null,
    });
    // On this page a prompt is plain text, unless it is the ids of a conversation.
    if (hasPromptIds(request) && request.raw === "false") return request;
    const isMessage =
      request.prompt && !hasPromptIds(request) && request.raw !== "true" && servedWith(fingerprint)?.chat;
    const messages = isMessage && { prompt: null, messages: `[{"role":"user","content":${request.prompt}}]` };
    return withFields(request, { raw: null, ...messages });
  });
  return { requests, remarks: JSON.parse(answer.warnings).map((/** @type {any} */ it) => it.message) };
}

/** @param {Omit<Plan, "id">[]} plans */
const show = (plans) => grow(plans, { ...editable(plans[0]), view: "loop", rival: -1, ...NO_SELECTION });

/**
 * @param {string} url
 * @param {string} body
 * @returns {Promise<string[]>} what the user should know
 */
export async function openPasted(url, body) {
  const { fingerprint } = served.find(({ name }) => name === JSON.parse(body).model) ?? model;
  const { requests, remarks } = await translate({ url, body: new Raw(body) }, fingerprint);
  if (!requests[0].seed && Number(requests[0].temperature) !== 0) {
    remarks.push(
      "the request has no seed, so one was drawn; for a reply that you got, add its `pellucid.seed`",
    );
  }
  show(requests.map((request) => ({ request: seeded(request), fingerprint })));
  return remarks;
}

/**
 * @param {string} id a run's, or a response's
 * @param {number} choice
 * @returns {Promise<string[]>} what the user should know
 */
export async function openRun(id, choice = 0) {
  const run = await post({ route: `v1/runs/${encodeURIComponent(id)}` });
  const { requests, remarks } = await translate(
    { run: run.id },
    (servedWith(run.fingerprint) ?? model).fingerprint,
  );
  const answer = run.response.choices[choice];
  if (!answer) throw new Error(`run ${run.id} has no choice ${choice}`);
  const stored = {
    id: run.id,
    ids: run.token_ids[choice],
    text: answer.message?.content ?? answer.text ?? "",
  };
  show([{ request: requests[0], fingerprint: run.fingerprint, choice: choice || undefined, stored }]);
  if (run.response.pellucid.settings.server_bans) {
    remarks.push(
      "this run was made under a server's bans, which a store never holds, so it may come out differently",
    );
  }
  if (run.request.messages && requests[0].prompt) {
    remarks.push(
      "the conversation no longer gives the tokens that it gave, so the stored ids stand in for it",
    );
  }
  return remarks;
}
