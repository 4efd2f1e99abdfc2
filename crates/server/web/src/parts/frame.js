// What stands around every view: the masthead's tools, the notices, and the way from view to view.

/** @import { View } from "../views/view.js" */
import { bound, button, h, redraw, warning } from "../core/dom.js";
import { count, counted } from "../core/format.js";
import { model, served } from "../core/model.js";
import { withoutIds } from "../core/request.js";
import { sequence } from "../core/sequence.js";
import { change, NO_SELECTION, notices, stacks, state, tell, travel } from "../core/state.js";
import { failed } from "./answer.js";
import { menu } from "./controls.js";
import { openDialog } from "./open-dialog.js";

const THEME = "pellucid.theme";

export function applyTheme() {
  const theme = localStorage.getItem(THEME);
  if (theme) document.documentElement.dataset.theme = theme;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.setItem(THEME, (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark");
  applyTheme();
}

/**
 * @param {"undo" | "redo"} way
 * @param {string} label
 * @param {string} title
 */
function travelButton(way, label, title) {
  const control = button(label, () => travel(way), { title });
  return bound(control, () => {
    control.hidden = stacks[way].length === 0;
  });
}

/** @param {KeyboardEvent} event */
export function undoByKeyboard(event) {
  // A text box has an undo of its own.
  const isTyping =
    event.target instanceof Element && event.target.matches("textarea, input:not([type]), dialog *");
  if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
  event.preventDefault();
  travel(event.shiftKey ? "redo" : "undo");
}

function modelName() {
  /** @param {string} fingerprint */
  const choose = (fingerprint) =>
    change({ fingerprint, request: withoutIds(state.request), ...NO_SELECTION });
  /** @type {[string, string][]} */
  const names = served.map(({ fingerprint, name }) => [fingerprint, name]);
  const name =
    served.length > 1 ? menu("Model", names, () => state.fingerprint, choose) : h("b", {}, model.name);
  const sizes = h("span");
  const line = h("p", { class: "model" }, name, sizes);
  return bound(line, () => {
    line.title = model.fingerprint;
    sizes.textContent = `${counted(model.layers, "layer")} · ${counted(model.heads, "head")} · ${count(model.vocab)} tokens`;
  });
}

/** @param {() => void} share */
export const mastheadTools = (share) => [
  modelName(),
  travelButton("undo", "Undo", "Ctrl+Z"),
  travelButton("redo", "Redo", "Ctrl+Shift+Z"),
  button("Open", openDialog, { title: "Paste a request, or choose a stored run" }),
  button("Share", share),
  button("", switchTheme, { class: "theme", "aria-label": "Switch between light and dark" }),
];

export function noticeBoard() {
  const board = h("div", { class: "notices", role: "status" });
  const dismiss = () => button("×", () => tell([]), { class: "quiet", "aria-label": "Dismiss" });
  return bound(board, () =>
    redraw(board, [notices.list], () =>
      notices.list.length > 0 ? [h("div", {}, ...notices.list.map(warning)), dismiss()] : [],
    ),
  );
}

export function promptFault() {
  const place = h("div");
  return bound(place, () =>
    redraw(place, [sequence.error], () => (sequence.error ? failed(sequence.error) : [])),
  );
}

/** @param {Record<string, View>} views */
export function pipeline(views) {
  const stations = Object.entries(views).map(([view, { heading }], index) => {
    const station = h(
      "button",
      { type: "button", "aria-label": heading, onclick: () => change({ view }) },
      h("i", {}, String(index + 1)),
      h("span", {}, heading),
    );
    return bound(station, () => station.setAttribute("aria-current", view === state.view ? "page" : "false"));
  });
  return h("nav", { class: "pipeline", "aria-label": "A token's way" }, ...stations);
}
