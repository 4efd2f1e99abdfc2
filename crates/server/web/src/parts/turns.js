// Every turn of the conversation, with its thinking, its calls and their results.

/** @import { Field, Message } from "../core/types.js" */
import { bound, button, h, redraw } from "../core/dom.js";
import { fieldNamed } from "../core/model.js";
import { messagesOf } from "../core/request.js";
import { sequence } from "../core/sequence.js";
import { change, state } from "../core/state.js";
import { labelled, menu, textInput } from "./controls.js";
import { fieldInput } from "./fields.js";

/** @typedef {NonNullable<Message["tool_calls"]>[number]} ToolCall */

const ROLES = ["system", "user", "assistant", "tool"];

export const messages = () => messagesOf(state.request);

/**
 * @param {Message[]} all
 * @param {string} [gesture]
 */
export const setMessages = (all, gesture) =>
  change({ request: { ...state.request, messages: JSON.stringify(all) }, token: -1 }, gesture);

/**
 * @param {number} at
 * @param {Partial<Message>} changes
 * @param {string} [part] what is being typed in
 */
export const editTurn = (at, changes, part) =>
  setMessages(messages().with(at, { ...messages()[at], ...changes }), part && `turn ${at} ${part}`);

const calls = () => messages().flatMap((message) => message.tool_calls ?? []);

const unanswered = () => calls().find(({ id }) => !messages().some((message) => message.tool_call_id === id));

/**
 * @param {number} at
 * @param {"content" | "reasoning_content" | "tool_call_id"} part
 * @param {import("../core/dom.js").Properties} properties
 */
const partBox = (at, part, properties) =>
  textInput(
    () => messages()[at]?.[part] ?? "",
    (text) => editTurn(at, { [part]: text }, part),
    properties,
  );

/**
 * @param {number} at
 * @param {number} index
 */
function callRow(at, index) {
  const all = () => messages()[at]?.tool_calls ?? [];
  /** @param {"id" | "name" | "arguments"} part */
  const box = (part) =>
    textInput(
      () => (part === "id" ? all()[index]?.id : all()[index]?.function[part]) ?? "",
      (text) => {
        const call = all()[index];
        const edited =
          part === "id" ? { ...call, id: text } : { ...call, function: { ...call.function, [part]: text } };
        editTurn(at, { tool_calls: all().with(index, edited) }, `${index} ${part}`);
      },
      {
        class: `mono ${part}`,
        rows: part === "arguments" && 1,
        placeholder: part,
        "aria-label": `Turn ${at + 1}, call ${index + 1}: ${part}`,
      },
    );
  const drop = () => editTurn(at, { tool_calls: all().length > 1 ? all().toSpliced(index, 1) : undefined });
  const dropLabel = `Delete call ${index + 1} of turn ${at + 1}`;
  return h(
    "div",
    { class: "call" },
    h("small", {}, "calls"),
    box("name"),
    box("arguments"),
    box("id"),
    button("×", drop, { class: "quiet", "aria-label": dropLabel }),
  );
}

/**
 * @param {Message} message
 * @param {number} at
 */
function turnRow({ role, reasoning_content, tool_calls = [] }, at) {
  const name = `Turn ${at + 1}`;
  /** @param {string} to only an assistant thinks and calls, and only a tool answers a call */
  const setRole = (to) => {
    const tool_call_id = to === "tool" ? (unanswered()?.id ?? "") : undefined;
    setMessages(messages().with(at, { role: to, content: messages()[at].content, tool_call_id }));
  };
  const addCall = () => {
    const call = {
      id: `call_${calls().length + 1}`,
      type: "function",
      function: { name: "", arguments: "{}" },
    };
    editTurn(at, { tool_calls: [...(messages()[at].tool_calls ?? []), call] });
  };
  const moveUp = () => setMessages(messages().toSpliced(at - 1, 2, messages()[at], messages()[at - 1]));
  const thinks = reasoning_content !== undefined;
  const quiet = { class: "quiet" };
  return h(
    "li",
    { "data-role": role },
    menu(
      `${name}: role`,
      ROLES.map((each) => [each, each]),
      () => messages()[at]?.role,
      setRole,
    ),
    h(
      "div",
      { class: "parts" },
      thinks &&
        partBox(at, "reasoning_content", {
          rows: 1,
          class: "thinking",
          "aria-label": `${name}: thinking`,
          placeholder: "Thinking",
        }),
      partBox(at, "content", {
        rows: 1,
        dir: "auto",
        "aria-label": name,
        placeholder: role === "tool" ? "The result" : "Text",
      }),
      role === "tool" &&
        h(
          "div",
          { class: "call" },
          h("small", {}, "answers"),
          partBox(at, "tool_call_id", { class: "mono id", "aria-label": `${name}: the call's id` }),
        ),
      ...tool_calls.map((_, index) => callRow(at, index)),
    ),
    h(
      "div",
      { class: "actions" },
      role === "assistant" &&
        button(
          thinks ? "− Thinking" : "+ Thinking",
          () => editTurn(at, { reasoning_content: thinks ? undefined : "" }),
          quiet,
        ),
      role === "assistant" && button("+ Call", addCall, quiet),
      button("↑", moveUp, { ...quiet, "aria-label": `Move turn ${at + 1} up`, disabled: at === 0 }),
      button("×", () => setMessages(messages().toSpliced(at, 1)), {
        ...quiet,
        "aria-label": `Delete turn ${at + 1}`,
        disabled: messages().length === 1,
      }),
    ),
  );
}

/** @returns {Message} the turn that most likely comes next */
function nextTurn() {
  const call = unanswered();
  if (call) return { role: "tool", content: "", tool_call_id: call.id };
  return {
    role: ["user", "tool"].includes(messages().at(-1)?.role ?? "") ? "assistant" : "user",
    content: "",
  };
}

export function turnsEditor() {
  const list = h("ol", { class: "turns" });
  // Rows are made again only when their boxes change, so that typing is never interrupted.
  const shape = () =>
    messages().map((it) => `${it.role} ${it.reasoning_content !== undefined} ${it.tool_calls?.length}`);
  /** @param {Message} message */
  const add = (message) => {
    setMessages([...messages(), message]);
    queueMicrotask(() => list.querySelector(/** @type {"textarea"} */ ("li:last-child textarea"))?.focus());
  };
  const reply = () => (sequence.branch?.over && !sequence.branch.error ? sequence.branch.message : undefined);
  const carryOn = button("Add the reply, and go on", () => {
    const message = reply();
    if (!message) return;
    const answer = message.tool_calls
      ? { role: "tool", tool_call_id: message.tool_calls[0].id }
      : { role: "user" };
    setMessages([...messages(), message, { ...answer, content: "" }]);
  });
  const tools = fieldInput(/** @type {Field} */ (fieldNamed("tools")));
  const editor = h(
    "div",
    { class: "conversation" },
    list,
    h(
      "div",
      { class: "row" },
      button("Add a turn", () => add(nextTurn())),
      carryOn,
    ),
    labelled("Tools, as a JSON list in OpenAI's form", tools),
  );
  return bound(editor, () => {
    editor.hidden = !(state.turns && state.request.messages);
    carryOn.hidden = !reply();
    redraw(list, editor.hidden ? [] : shape(), () => (editor.hidden ? [] : messages().map(turnRow)));
  });
}
