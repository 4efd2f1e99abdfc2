/** @import { Child } from "../core/dom.js" */
/** @import { Call } from "../core/types.js" */
import { link } from "../core/address.js";
import { key } from "../core/api.js";
import { button, h, note, warning } from "../core/dom.js";
import { asCommand, asCurl, asPython } from "../core/snippets.js";

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function showDialog(title, ...children) {
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h(
      "header",
      {},
      h("h2", {}, title),
      button("Close", () => dialog.close()),
    ),
    ...children,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @param {string} name
 * @param {string | undefined} text
 */
function copyable(name, text) {
  if (!text) return undefined;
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
  return h(
    "section",
    { class: "copyable", "aria-label": name },
    h("header", {}, h("h3", {}, name), copy),
    code,
  );
}

/**
 * Offers the present view as a link, and its request in three other forms.
 * @param {Call | null} call
 */
export const share = (call) =>
  showDialog(
    "Reproduce this",
    note(
      "Each gives the same result to the bit. The command also needs the server's --quantize and --kv, if it has any.",
    ),
    copyable("Link", link()) ?? warning("this is too long for a link, so only this tab keeps it"),
    call && copyable("curl", asCurl(call, key.get() !== null)),
    call && copyable("Python", asPython(call, key.get() !== null)),
    call && copyable("Command line", asCommand(call)),
  );
