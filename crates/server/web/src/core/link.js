// The state as the fragment of an address, which is never sent to the server.

/** @import { State } from "./state.js" */
/** @import { Plan, Request } from "./types.js" */
import { members, parsed, stringify } from "./json.js";
import { model, servedWith } from "./model.js";
import { asBody, differing, isRequest, seeded, withFields, withoutIds } from "./request.js";
import { CHOICES, DEFAULTS } from "./state.js";

/** @param {State} state */
export function encode({ request, branches, ...rest }) {
  const defaults = /** @type {Record<string, unknown>} */ (DEFAULTS);
  const fields = new URLSearchParams();
  for (const [name, value] of Object.entries(rest)) {
    if (value !== defaults[name]) fields.set(name, String(value));
  }
  if (branches.length === 0 && differing(request, DEFAULTS.request).length === 0) return String(fields);
  fields.set("fingerprint", rest.fingerprint);
  fields.set("request", stringify(asBody(request)));
  // A branch is written as its changes to its parent, so that a long conversation stands once.
  const written = branches.map(({ request: own, ...plan }) => {
    const base = branches.find(({ id }) => id === plan.parent)?.request ?? request;
    return { ...plan, changes: Object.fromEntries(differing(base, own).map((it) => [it, own[it] ?? null])) };
  });
  if (branches.length > 0) fields.set("tree", JSON.stringify(written));
  return String(fields);
}

/**
 * @param {URLSearchParams} fields
 * @returns {{state: State, unread: string[], lost: string[]}} with the names whose values could not be read, and
 *   the request's fields that were in another model's ids
 */
export function decode(fields) {
  /** @type {string[]} */
  const unread = [];
  /** @type {<T>(name: string, fallback: T, read: (text: string) => T | undefined) => T} */
  const take = (name, fallback, read) => {
    const text = fields.get(name);
    const value = text === null ? fallback : read(text);
    if (value === undefined) unread.push(name);
    return value ?? fallback;
  };
  const state = { ...DEFAULTS };
  for (const [name, fallback] of Object.entries(DEFAULTS).filter(([, it]) => typeof it !== "object")) {
    Object.assign(state, { [name]: take(name, fallback, (text) => readChoice(name, text, fallback)) });
  }
  const request = take("request", DEFAULTS.request, readRequest);
  state.branches = take("tree", [], (text) => readTree(text, request));
  if (state.view === "sources" && !model.index) state.view = DEFAULTS.view;
  const isServed = servedWith(state.fingerprint) !== undefined;
  if (!isServed) state.fingerprint = DEFAULTS.fingerprint;
  const usable = isServed ? request : withoutIds(request);
  return { state: { ...state, request: seeded(usable) }, unread, lost: differing(request, usable) };
}

/**
 * @param {string} name
 * @param {string} text
 * @param {unknown} fallback
 */
function readChoice(name, text, fallback) {
  if (typeof fallback === "string") return (CHOICES[name]?.includes(text) ?? true) ? text : undefined;
  const value = parsed(text);
  return (typeof fallback === "boolean" ? typeof value === "boolean" : isIndex(value + 1))
    ? value
    : undefined;
}

/** @param {any} value */
const isIndex = (value) => Number.isInteger(value) && value >= 0;

/** @param {any} value */
const isIds = (value) => Array.isArray(value) && value.every(isIndex);

/** @param {string} text */
function readRequest(text) {
  const request = parsed(text)?.constructor === Object ? members(text) : {};
  return isRequest(request) ? request : undefined;
}

/**
 * @param {string} text
 * @param {Request} base
 */
function readTree(text, base) {
  const written = parsed(text);
  if (!Array.isArray(written)) return undefined;
  /** @type {Map<number, Plan>} */
  const plans = new Map();
  for (const each of written) {
    const { id, parent, changes, fingerprint, start, choice, stored } = each ?? {};
    const request = withFields(plans.get(parent)?.request ?? base, changes);
    const checks = [
      isIndex(id) && !plans.has(id) && (parent === undefined || plans.has(parent)),
      isRequest(request) && seeded(request) === request && typeof fingerprint === "string",
      (start === undefined || isIds(start)) && (choice === undefined || isIndex(choice)),
      stored === undefined || (isIds(stored?.ids) && [stored.id, stored.text].every((it) => it === `${it}`)),
    ];
    if (checks.includes(false)) return undefined;
    plans.set(id, { id, parent, request, fingerprint, start, choice, stored });
  }
  return [...plans.values()];
}
