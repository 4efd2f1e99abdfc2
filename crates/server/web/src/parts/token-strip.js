/** @import { Token } from "../core/types.js" */
import { h } from "../core/dom.js";
import { spelling, visible } from "../core/format.js";

/** The most tokens in a paragraph. The browser lays out a whole one whenever any of it changes. */
const LONGEST_PARAGRAPH = 250;

let strips = 0;

/**
 * Tokens as running text, one of which can be selected by pointer or by arrow keys.
 *
 * Only tokens that changed are touched, so a long reply costs little as it grows.
 */
export class TokenStrip extends HTMLElement {
  /** @type {Token[]} */
  #tokens = [];
  /** @type {HTMLElement[]} */
  #pieces = [];
  /** @type {string[]} each piece's tint and title, as last set */
  #tints = [];
  #selected = -1;
  #anchor = -1;
  #prose;
  #breaksLines;

  /**
   * @param {string} label
   * @param {"pieces" | "plain" | "run-on" | "prose"} look run-on breaks no lines, and prose joins the
   *   characters that tokens have split
   * @param {(index: number, anchor?: number) => void} [select] a drag, or a move with Shift, has another end
   */
  constructor(label, look, select) {
    super();
    this.#prose = look === "prose";
    this.#breaksLines = look !== "run-on";
    this.id = `strip-${strips++}`;
    this.className = look;
    this.tabIndex = 0;
    this.setAttribute("role", select ? "listbox" : "group");
    this.setAttribute("aria-label", label);
    if (!select) return;
    this.setAttribute("aria-orientation", "horizontal");
    this.addEventListener("mousedown", (event) => event.shiftKey && event.preventDefault());
    this.addEventListener("click", ({ target, shiftKey }) => {
      const [index, dragged] = [this.#pieces.indexOf(/** @type {HTMLElement} */ (target)), this.#dragged()];
      if (dragged.length > 1 && !shiftKey) select(dragged[dragged.length - 1], dragged[0]);
      else if (index >= 0) select(index, shiftKey ? this.#otherEnd() : undefined);
    });
    this.addEventListener("keydown", (event) => {
      const [at, last] = [this.#selected, this.#pieces.length - 1];
      const to = {
        ArrowLeft: at - 1,
        ArrowRight: at + 1,
        PageUp: at - 20,
        PageDown: at + 20,
        Home: 0,
        End: last,
      }[event.key];
      if (to === undefined || last < 0 || event.altKey || event.metaKey) return;
      event.preventDefault();
      select(Math.max(0, Math.min(to, last)), event.shiftKey ? this.#otherEnd() : undefined);
    });
  }

  #otherEnd() {
    return this.#anchor < 0 ? this.#selected : this.#anchor;
  }

  /** The tokens of which the browser has some text selected. */
  #dragged() {
    const selection = getSelection();
    if (!selection || selection.isCollapsed) return [];
    const range = selection.getRangeAt(0);
    /** @param {Node | null} text */
    const isOnlyTouched = (text) =>
      (text === range.startContainer && range.startOffset === text.textContent?.length) ||
      (text === range.endContainer && range.endOffset === 0);
    return this.#pieces.flatMap((piece, at) =>
      range.intersectsNode(piece) && !isOnlyTouched(piece.firstChild) ? [at] : [],
    );
  }

  /**
   * @param {Token[]} tokens
   * @param {number} selected
   * @param {number} anchor
   */
  show(tokens, selected = -1, anchor = -1) {
    this.#anchor = anchor;
    let same = 0;
    while (same < tokens.length && tokens[same] === this.#tokens[same]) same++;
    for (const piece of this.#pieces.splice(same)) piece.remove();
    while (this.lastElementChild?.childElementCount === 0) this.lastElementChild.remove();
    this.#tints.length = same;
    if (this.#selected >= same) this.#selected = -1;
    this.#tokens = tokens;
    for (let index = same; index < tokens.length; index++) this.#append(index);
    this.#select(selected);
  }

  /** @param {number} index */
  #append(index) {
    let paragraph = this.lastElementChild;
    const broken = this.#breaksLines && this.#tokens[index - 1]?.text.includes("\n");
    if (!paragraph || broken || paragraph.childElementCount >= LONGEST_PARAGRAPH) {
      paragraph = this.appendChild(h("p", { dir: "auto", role: "none" }));
    }
    this.#pieces.push(paragraph.appendChild(this.#piece(index)));
  }

  /** @param {number} index */
  #piece(index) {
    const token = this.#tokens[index];
    const text = this.#prose ? visible(this.#completed(index)) : spelling(token);
    const kinds = [
      token.from_template && "template",
      token.special && "special",
      token.text.startsWith(" ") && "word",
      token.bytes?.length === 0 && "silent",
    ];
    const properties = {
      id: `${this.id}-${index}`,
      class: kinds.filter(Boolean).join(" ") || null,
      role: this.role === "listbox" && "option",
      "data-id": token.id,
    };
    return h("span", properties, text);
  }

  /**
   * The characters whose last byte is in this token.
   * @param {number} index
   */
  #completed(index) {
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    const run = this.#tokens.slice(Math.max(index - 3, 0), index + 1);
    return run.map(({ bytes = [] }) => decoder.decode(Uint8Array.from(bytes), { stream: true })).at(-1) ?? "";
  }

  /** @param {number} index */
  #select(index) {
    if (index === this.#selected) return;
    this.#pieces[this.#selected]?.removeAttribute("aria-selected");
    this.#selected = index;
    const piece = this.#pieces[index];
    if (!piece) return this.removeAttribute("aria-activedescendant");
    piece.setAttribute("aria-selected", "true");
    this.setAttribute("aria-activedescendant", piece.id);
    const [frame, box] = [this.getBoundingClientRect(), piece.getBoundingClientRect()];
    this.scrollTop += Math.min(Math.max(box.bottom + 12 - frame.bottom, 0), box.top - 12 - frame.top);
  }

  /**
   * @param {string} kind a class
   * @param {boolean[]} marked which tokens have it
   */
  mark(kind, marked) {
    for (const [index, piece] of this.#pieces.entries()) piece.classList.toggle(kind, marked[index]);
  }

  /**
   * Tints the tokens. Those past the end of the lists get no tint and no title.
   * @param {number[]} heat from 0 to 1
   * @param {string[]} titles
   */
  tint(heat, titles) {
    for (const [index, piece] of this.#pieces.entries()) {
      const [share, title] = [String(heat[index] ?? 0), titles[index] ?? ""];
      if (this.#tints[index] === `${share} ${title}`) continue;
      this.#tints[index] = `${share} ${title}`;
      piece.style.setProperty("--heat", share);
      piece.title = title;
    }
  }
}

customElements.define("token-strip", TokenStrip);
