// JSON kept as text. Parsing it would round a 64-bit seed, turn a schema's 1.0 into 1 and reorder keys that are
// numbers, and each of those can change a reply.

/** @import { Fields } from "./types.js" */

const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/;

/** A value that goes into a body as it stands. */
export class Raw {
  /** @param {string} text valid JSON */
  constructor(text) {
    this.text = text;
  }
}

/** @param {unknown} value */
export const textOf = (value) => (value instanceof Raw ? value.text : JSON.stringify(value));

/** @param {Fields} fields */
export const given = (fields) => Object.entries(fields).filter(([, value]) => value !== undefined);

/** @param {Fields} body whose members may be `Raw` */
export const stringify = (body) =>
  `{${given(body)
    .map(([name, value]) => `${JSON.stringify(name)}:${textOf(value)}`)
    .join(",")}}`;

/**
 * @param {string} text
 * @returns {any} undefined if it is not JSON
 */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The text of each item of a valid list. For an object, keys and values alternate.
 * @param {string} text
 */
export function items(text) {
  const found = [];
  let [depth, start] = [0, 0];
  for (const { 0: mark, index } of text.matchAll(new RegExp(`${STRING.source}|[[\\]{},:]`, "g"))) {
    if (mark.startsWith('"')) continue;
    const [opens, closes] = ["[{".includes(mark), "]}".includes(mark)];
    if (depth === 1 && !opens) found.push(text.slice(start, index).trim());
    depth += Number(opens) - Number(closes);
    if (depth === 1 && !closes) start = index + 1;
  }
  return found.filter(Boolean);
}

/**
 * The text of each member of a valid object.
 * @param {string} text
 * @returns {Record<string, string>}
 */
export function members(text) {
  const all = items(text);
  return Object.fromEntries(all.flatMap((key, at) => (at % 2 ? [] : [[JSON.parse(key), all[at + 1]]])));
}

/**
 * Each string, number and bare word of valid JSON, with its JSON Pointer and its place. A string's is inside its quotes.
 * @param {string} text
 * @returns {{pointer: string, start: number, end: number}[]}
 */
export function leaves(text, pointer = "", offset = 0) {
  if (!/^[[{]/.test(text)) {
    const quotes = Number(text.startsWith('"') && text.length > 2);
    return [{ pointer, start: offset + quotes, end: offset + text.length - quotes }];
  }
  const [all, isObject] = [items(text), text.startsWith("{")];
  let end = 1;
  return all.flatMap((item, at) => {
    const start = text.indexOf(item, end);
    end = start + item.length;
    if (isObject && at % 2 === 0) return [];
    const key = isObject
      ? JSON.parse(all[at - 1])
          .replaceAll("~", "~0")
          .replaceAll("/", "~1")
      : at;
    return leaves(item, `${pointer}/${key}`, offset + start);
  });
}

/**
 * Rewrites the strings and the bare words of valid JSON, and leaves the numbers as they are.
 * @param {string} text
 * @param {(piece: string) => string} rewrite
 */
export const respell = (text, rewrite) =>
  text.replace(new RegExp(`${STRING.source}|true|false|null|[,:]\\s*`, "g"), rewrite);
