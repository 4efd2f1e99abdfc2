// What takes the page's place when the server is not the one that it knew.

import { key } from "../core/api.js";
import { button, failure, h, note } from "../core/dom.js";
import { model } from "../core/model.js";
import { labelled } from "./controls.js";

/** @param {HTMLElement} gate */
function cover(gate) {
  for (const earlier of document.querySelectorAll(".gate, dialog")) earlier.remove();
  document.body.append(gate);
  document.body.classList.add("gated");
}

/** @type {Promise<void> | undefined} */
let asking;

/**
 * All the requests that are refused meanwhile wait for the one form.
 * @param {string} refusal why the last key did not do, if there was one
 */
export function askForKey(refusal) {
  asking ??= new Promise((resolve) => {
    const input = h("input", {
      type: "password",
      required: true,
      pattern: "\\s*[!-~]+\\s*",
      autocomplete: "off",
    });
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      event.preventDefault();
      key.set(input.value.trim());
      asking = undefined;
      form.remove();
      document.body.classList.remove("gated");
      resolve();
    };
    /** @type {HTMLFormElement} */
    const form = h(
      "form",
      { class: "card gate", onsubmit },
      h("h2", {}, "This server needs its key"),
      note("It is the one given to --api-key. This tab keeps it, and no link holds it."),
      labelled("API key", input),
      refusal && failure(refusal),
      h("button", { class: "primary" }, "Open the explorer"),
    );
    cover(form);
    input.focus();
  });
  return asking;
}

export async function announceOtherModel() {
  cover(
    h(
      "section",
      { class: "card gate", role: "alert" },
      h("h2", {}, "The server has another model now"),
      note(
        `This page shows ${model.name} with the fingerprint ${model.fingerprint}, which is no longer served.`,
      ),
      note("Your prompt, settings and branches are kept."),
      button("Go on with the new model", () => location.reload(), { class: "primary" }),
    ),
  );
}
