/** @import { Call } from "../core/types.js" */
import { needsKey } from "../core/api.js";
import { button, failure, h, note } from "../core/dom.js";
import { model } from "../core/sequence.js";
import { asCommand, asCurl, asPython } from "../core/snippets.js";
import { link } from "../core/state.js";
import { labelled } from "./controls.js";

/**
 * Offers the present view as a link, and its request in three other forms.
 * @param {Call | null} call
 */
export function share(call) {
  const forms = [["Link", link()]];
  if (call) {
    forms.push(["curl", asCurl(call, needsKey)], ["Python", asPython(call, needsKey)]);
    forms.push(["Command line", asCommand(call, model.name)]);
  }
  /** @param {string[]} form */
  const section = ([name, text]) => {
    const code = h("pre", { tabindex: 0 }, text);
    const copy = button("Copy", async () => {
      // Only a page on localhost or HTTPS has the clipboard.
      getSelection()?.selectAllChildren(code);
      const copied = await navigator.clipboard?.writeText(text).then(
        () => true,
        () => false,
      );
      copy.textContent = copied ? "Copied" : "Selected: copy it now";
    });
    return h("section", { "aria-label": name }, h("header", {}, h("h3", {}, name), copy), code);
  };
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { class: "share", "aria-label": "Reproduce this", onclose: () => dialog.remove() },
    h(
      "header",
      {},
      h("h2", {}, "Reproduce this"),
      button("Close", () => dialog.close()),
    ),
    note(
      "Each gives the same result to the bit. The command also needs the server's --quantize and --kv, if it has any.",
    ),
    ...forms.map(section),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {Element} place
 * @param {string} refusal why the last key did not do, if there was one
 * @returns {Promise<string>}
 */
export const askForKey = (place, refusal) =>
  new Promise((resolve) => {
    const input = h("input", {
      type: "password",
      required: true,
      pattern: "\\s*[!-~]+\\s*",
      autocomplete: "off",
    });
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      event.preventDefault();
      resolve(input.value.trim());
    };
    const form = h(
      "form",
      { class: "card gate", onsubmit },
      h("h2", {}, "This server needs its key"),
      note("It is the one given to --api-key. This tab keeps it, and no link holds it."),
      labelled("API key", input),
      refusal && failure(refusal),
      h("button", { class: "primary" }, "Open the explorer"),
    );
    place.replaceChildren(form);
    input.focus();
  });
