// The server's numbers and tokens as text. Nothing here does more than round.

/** @import { Token } from "./types.js" */
import { h } from "./dom.js";

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * @param {number} value
 * @param {number} digits
 */
export const fixed = (value, digits = 2) => value.toFixed(digits).replace("-", "−");

/**
 * Never rounds to nothing or to certainty. A small share keeps its first figure.
 * @param {number} share
 */
export function percent(share) {
  if (share === 0 || share === 1) return `${share * 100}%`;
  if (share < 0.0000005) return "<0.0001%";
  if (share >= 0.9995 && share < 1) return ">99.9%";
  const digits = 1 + [0.00095, 0.000095, 0.0000095].filter((limit) => share < limit).length;
  return `${(share * 100).toFixed(digits)}%`;
}

/**
 * @param {string} text
 * @param {number} most characters
 */
export function excerpt(text, most) {
  const characters = [...text.slice(0, 2 * most + 2)];
  return visible(characters.slice(0, most).join("")) + (characters.length > most ? "…" : "");
}

/** @param {Token[]} tokens of a reply */
export const joined = (tokens) =>
  new TextDecoder("utf-8", { ignoreBOM: true }).decode(
    Uint8Array.from(tokens.flatMap(({ bytes = [] }) => bytes)),
  );

/** @param {number} value */
export const signed = (value) => (value > 0 ? "+" : "") + fixed(value);

/**
 * A text with some of its characters wrapped, which count in code points, as the server's do.
 * @template {{start: number, end: number}} T
 * @param {string} text
 * @param {T[]} places
 * @param {(text: string, place: T) => Node} wrap
 * @param {number} offset the place of the text's first character
 */
export function wrapped(text, places, wrap, offset = 0) {
  const characters = [...text];
  let done = 0;
  /** @param {number} end */
  const upTo = (end) => {
    const start = done;
    done = Math.max(end - offset, done);
    return characters.slice(start, done).join("");
  };
  const inOrder = places.toSorted((one, other) => one.start - other.start);
  return [...inOrder.flatMap((place) => [upTo(place.start), wrap(upTo(place.end), place)]), upTo(Infinity)];
}

/** @param {number} amount */
export const money = (amount) => amount.toLocaleString("en", { maximumSignificantDigits: 3 });

/** @param {number[]} bytes */
export const hex = (bytes) => bytes.map((byte) => byte.toString(16).toUpperCase().padStart(2, "0")).join(" ");

/** @param {string} character */
const escaped = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** @param {Token} token */
const isPartial = ({ text, bytes }) => bytes !== undefined && bytes.length > 0 && text.includes("\ufffd");

/**
 * Makes visible what would be invisible, or would reorder the text around it.
 * @param {string} text
 */
export const visible = (text) =>
  text
    .replaceAll("\n", "↵")
    .replaceAll("\t", "⇥")
    .replace(/[\p{Cc}\p{Bidi_Control}\ufeff]/gu, escaped);

/**
 * A token's text, or its bytes where they are only part of a character.
 * @param {Token} token
 */
export const spelling = (token) => (isPartial(token) ? `‹${hex(token.bytes ?? [])}›` : visible(token.text));

/**
 * A token on its own, where its spaces have to be seen.
 * @param {Token} token
 */
export const label = (token) =>
  isPartial(token)
    ? spelling(token)
    : spelling(token)
        .replaceAll(" ", "·")
        .replace(/[\p{Z}\p{Cf}]/gu, escaped);

/** @param {Token} token */
export const chip = (token) => h("code", { class: "chip", title: `Token ${token.id}` }, label(token));
