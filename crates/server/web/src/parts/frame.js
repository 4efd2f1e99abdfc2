// What stands around every view: the masthead's tools, the prompt, and the way from view to view.

/** @import { View } from "../views/view.js" */
import { button, h } from "../core/dom.js";
import { count, counted } from "../core/format.js";
import { generate, isChat, model } from "../core/sequence.js";
import { change, state, watch } from "../core/state.js";
import { segmented, textBox } from "./controls.js";

const THEME = "pellucid.theme";

/** Another prompt has other tokens and other replies. */
const NEW_PROMPT = { token: -1, branches: [], branch: 0 };

export function applyTheme() {
  const theme = localStorage.getItem(THEME);
  if (theme) document.documentElement.dataset.theme = theme;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.setItem(THEME, (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark");
  applyTheme();
}

/** @param {() => void} share */
export const mastheadTools = (share) => [
  h(
    "p",
    { class: "model" },
    h("b", {}, model.name),
    h(
      "span",
      {},
      `${counted(model.layers, "layer")} · ${counted(model.heads, "head")} · ${count(model.vocab)} tokens`,
    ),
  ),
  button("Share", share),
  button("", switchTheme, { class: "theme", "aria-label": "Switch between light and dark" }),
];

export function promptBar() {
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && generate();
  const prompt = textBox(
    "prompt",
    { rows: 1, "aria-label": "Prompt", placeholder: "Type a prompt", onkeydown },
    NEW_PROMPT,
  );
  const system = textBox(
    "system",
    { "aria-label": "System message", placeholder: "System message (optional)" },
    NEW_PROMPT,
  );
  /** @type {[boolean, string][]} */
  const modes = [
    [true, "Chat"],
    [false, "Plain text"],
  ];
  watch(() => {
    system.hidden = !isChat();
  });
  return h(
    "section",
    { class: "prompt", "aria-label": "The prompt" },
    h("div", {}, prompt, system),
    model.chat && segmented("chat", "How the prompt is read", modes, NEW_PROMPT),
    button("Generate", generate, { class: "primary", title: "Ctrl+Enter" }),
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
    watch(() => station.setAttribute("aria-current", view === state.view ? "page" : "false"));
    return station;
  });
  return h("nav", { class: "pipeline", "aria-label": "A token's way" }, ...stations);
}
