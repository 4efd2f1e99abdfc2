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
 * Never rounds to nothing or to certainty.
 * @param {number} share
 */
export function percent(share) {
  if (share === 0 || share === 1) return `${share * 100}%`;
  if (share < 0.0005) return "<0.1%";
  return share >= 0.9995 ? ">99.9%" : `${(share * 100).toFixed(1)}%`;
}

/** @param {number} amount */
export const money = (amount) => amount.toLocaleString("en", { maximumSignificantDigits: 3 });

/** @param {number[]} bytes */
export const hex = (bytes) => bytes.map((byte) => byte.toString(16).toUpperCase().padStart(2, "0")).join(" ");

/** @param {string} character */
const escaped = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** @param {Token} token */
const isPartial = ({ text, bytes }) => bytes !== undefined && text.includes("\ufffd");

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
