// Links that name the prompt and each setting by itself, as in #prompt=Hello&temperature=1.2. Release 0.1 wrote them.

/** @import { State } from "./state.js" */
/** @import { Plan, Request } from "./types.js" */
import { inspect, post } from "./api.js";
import { parsed } from "./json.js";
import { fieldNamed, model } from "./model.js";
import { asBody, isRequest, promptOf, replyCall, seeded, withFields } from "./request.js";

const PROMPT = "Write the first line of a ghost story.";
const SETTINGS = { temperature: "0.8", top_p: "0.9", seed: "7", max_tokens: "120" };

/**
 * With no fields, this is the request that the page starts with.
 * @param {URLSearchParams} fields
 * @param {string[]} unread gets the names whose values cannot be read
 * @returns {Request}
 */
export function readShortRequest(fields, unread) {
  const [content, system] = [fields.get("prompt") ?? PROMPT, fields.get("system")];
  const messages = [...(system ? [{ role: "system", content: system }] : []), { role: "user", content }];
  const isChat = model.chat && fields.get("chat") !== "false";
  /** @type {Request} */
  const request = isChat ? { messages: JSON.stringify(messages) } : { prompt: JSON.stringify(content) };
  // A slider that such a link leaves out is off, whatever the model recommends.
  for (const { name, default: off } of model.sliders) {
    if (model.defaults[name] !== off) request[name] = String(off);
  }
  Object.assign(request, SETTINGS);
  for (const [name, text] of fields) {
    const ban = name === "ban" ? text.split(/\r?\n/).filter((line) => line.trim()) : [];
    if (ban.length > 0) request.ban = JSON.stringify(ban);
    else if (name === "schema" && text.trim())
      request.json_schema = parsed(text) ? text : JSON.stringify(text);
    else if (name === "sampler_order") request[name] = JSON.stringify(text);
    else if (!["integer", "number"].includes(fieldNamed(name)?.kind ?? "")) continue;
    else if (typeof parsed(text) === "number") request[name] = text;
    else unread.push(name);
  }
  return seeded(request);
}

/**
 * Such a link gives a fork as a step of its parent, and the selection as a place in prompt and reply together. So
 * this has to ask for the tokens.
 * @param {URLSearchParams} fields
 * @param {State} state what has been read of the link
 * @returns {Promise<Partial<State>>}
 */
export async function readShortBranches(fields, { request, token }) {
  /** @type {Plan[]} */
  const branches = [];
  /** @type {Map<number, number[]>} */
  const replies = new Map();
  for (const { fields: own, parent, at, token: pick } of JSON.parse(fields.get("branches") ?? "")) {
    const settings = Object.entries(own).map(([name, value]) => [name, JSON.stringify(value)]);
    /** @type {Plan} */
    const plan = {
      id: branches.length + 1,
      request: seeded(withFields(promptOf(request), Object.fromEntries(settings))),
      fingerprint: model.fingerprint,
    };
    if (!isRequest(plan.request)) throw new Error("a branch has a field that is none");
    if (parent !== undefined) {
      if (!replies.has(parent)) replies.set(parent, await idsOf(branches[parent]));
      plan.parent = branches[parent].id;
      plan.start = [...(replies.get(parent) ?? []).slice(0, at), Number(pick)];
    }
    branches.push(plan);
  }
  const { count } = await post(inspect("tokens", asBody(promptOf(request))));
  const selection = token < count ? {} : { token: -1, step: token - count };
  return { branches, branch: Number(fields.get("branch")) + 1, ...selection };
}

/** @param {Plan} plan */
async function idsOf({ request, start }) {
  const { choices } = await post(replyCall({ ...request, trace: "1" }, start));
  return choices[0].pellucid.trace.map((/** @type {any} */ step) => step.token.id);
}
