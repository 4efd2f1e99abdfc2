// The editor's prompt. It shows one line until the whole conversation is asked for.

import { bound, button, h } from "../core/dom.js";
import { counted } from "../core/format.js";
import { parsed } from "../core/json.js";
import { model } from "../core/model.js";
import { hasPromptIds, isOneTurn, lastText, only, withFields } from "../core/request.js";
import { change, state } from "../core/state.js";
import { generate } from "../core/tree.js";
import { choices, textInput } from "./controls.js";
import { editTurn, messages, setMessages, turnsEditor } from "./turns.js";

const isChat = () => "messages" in state.request;

/** @param {string} text */
function setLastText(text) {
  if (isChat()) return editTurn(messages().length - 1, { content: text }, "content");
  // A prompt of ids stays one for as long as it is a list.
  const prompt =
    hasPromptIds(state.request) && Array.isArray(parsed(text)) ? text.trim() : JSON.stringify(text);
  const raw = prompt.startsWith("[") ? state.request.raw : null;
  change({ request: withFields(state.request, { prompt, raw }), token: -1 }, "prompt");
}

/** @param {string} content */
const setSystem = (content) =>
  setMessages([...(content ? [{ role: "system", content }] : []), ...messages().slice(-1)], "system");

/** @param {boolean} chat */
function setMode(chat) {
  const content = lastText(state.request);
  const input = chat
    ? { messages: JSON.stringify([{ role: "user", content }]) }
    : { prompt: JSON.stringify(content) };
  const settings = only(state.request, (name, group) => group && group !== "Tools" && name !== "raw");
  change({ request: withFields(settings, input), token: -1 });
}

function summary() {
  if (state.turns) return "Show the last turn only";
  const tools = parsed(state.request.tools)?.length;
  if (isOneTurn(messages()) && !tools) return "More turns";
  const whole = [counted(messages().length, "turn"), tools && counted(tools, "tool")]
    .filter(Boolean)
    .join(" and ");
  return `The last of ${whole} · show all`;
}

export function promptBar() {
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && generate();
  const prompt = textInput(() => lastText(state.request), setLastText, {
    name: "prompt",
    rows: 1,
    dir: "auto",
    "aria-label": "Prompt",
    placeholder: "Type a prompt",
  });
  const system = textInput(() => (messages().length > 1 ? messages()[0].content : ""), setSystem, {
    name: "system",
    rows: 1,
    "aria-label": "System message",
    placeholder: "System message (optional)",
  });
  const more = button("", () => change({ turns: !state.turns }), { class: "quiet" });
  /** @type {[boolean, string][]} */
  const modes = [
    [true, "Chat"],
    [false, "Plain text"],
  ];
  const mode = choices("How the prompt is read", modes, isChat, setMode);
  const bar = h(
    "section",
    { class: "prompt", "aria-label": "The prompt", onkeydown },
    turnsEditor(),
    h("div", { class: "last" }, prompt, h("div", { class: "beneath" }, system, more)),
    mode,
    model.index &&
      button("Ask the documents", () => change({ view: "sources", question: lastText(state.request) })),
    button("Generate", generate, { class: "primary", title: "Ctrl+Enter" }),
  );
  return bound(bar, () => {
    prompt.hidden = isChat() && state.turns;
    system.hidden = prompt.hidden || !isOneTurn(messages());
    mode.hidden = !model.chat && !isChat();
    more.hidden = !isChat();
    more.textContent = summary();
    more.setAttribute("aria-expanded", String(state.turns));
  });
}
