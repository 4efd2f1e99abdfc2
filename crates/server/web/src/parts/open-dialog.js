// Where a request from elsewhere comes in: pasted, or from the store.

/** @import { RunList } from "../core/types.js" */
import { messageOf } from "../core/api.js";
import { bound, button, failure, h, note, replace } from "../core/dom.js";
import { excerpt } from "../core/format.js";
import { model } from "../core/model.js";
import { APIS, openPasted, openRun, readPasted } from "../core/open.js";
import { notify, tell } from "../core/state.js";
import { Answer } from "./answer.js";
import { labelled } from "./controls.js";
import { showDialog } from "./dialogs.js";

const RUNS_AT_FIRST = 100;
const MAX_RUNS = 10_000;

/** A run's id or enough of it, or a response's. */
const ID = /^(?:[\da-f]{4,16}|(?:chatcmpl-|cmpl-|resp_|msg_)\w+)$/;

/** @typedef {(place: HTMLElement, open: () => Promise<string[]>) => Promise<void>} Attempt */

/** @param {Attempt} attempt */
function pasteForm(attempt) {
  const api = h("select", {}, ...Object.entries(APIS).map(([value, name]) => h("option", { value }, name)));
  const oninput = () => {
    try {
      api.value = readPasted(text.value).url;
    } catch {
      // It may be half typed. Opening it says what is wrong.
    }
  };
  /** @type {HTMLTextAreaElement} */
  const text = h("textarea", {
    rows: 6,
    class: "mono",
    spellcheck: "false",
    autofocus: true,
    "aria-label": "Request",
    placeholder: `curl localhost:8080/v1/chat/completions -d '{"messages": […], "seed": 7}'`,
    oninput,
  });
  const fault = h("div");
  const open = () => attempt(fault, () => openPasted(api.value, readPasted(text.value).body));
  return h(
    "section",
    { "aria-label": "Paste a request" },
    h("h3", {}, "Paste a request"),
    note("Its JSON or its curl command. Headers are dropped, so a key in one goes nowhere."),
    text,
    fault,
    h("div", { class: "row ends" }, labelled("Read as", api), button("Open it", open, { class: "primary" })),
  );
}

/** @param {Attempt} attempt */
function storedRuns(attempt) {
  let limit = RUNS_AT_FIRST;
  const fault = h("div");
  /** @param {string} id */
  const open = (id) => attempt(fault, () => openRun(id));
  const search = h("input", {
    type: "search",
    "aria-label": "Search the runs",
    placeholder: "Words of a prompt or a reply, or an id",
    oninput: notify,
  });
  const byId = button("Open by id", () => open(search.value.trim()));
  const traced = h("input", { type: "checkbox" });
  /** @param {RunList["data"][number]} run */
  const row = ({ id, created, prompt, text, calls, traced }) =>
    h(
      "li",
      { class: traced && "traced" },
      h(
        "button",
        { type: "button", onclick: () => open(id) },
        h("span", {}, excerpt(prompt, 200)),
        h("small", {}, new Date(created).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" })),
        h(
          "span",
          { class: "quote" },
          excerpt(text, 200) || calls.map((name) => `calls ${excerpt(name, 60)}`).join(", "),
        ),
        h("code", {}, id),
      ),
    );
  const more = () => {
    limit = Math.min(limit * 4, MAX_RUNS);
    notify();
  };
  const list = new Answer((/** @type {RunList} */ { data, has_more }) => [
    data.length > 0 ? h("ul", { class: "runs" }, ...data.map(row)) : note("No run has that."),
    has_more && limit < MAX_RUNS && button("Older runs", more),
  ]);
  const section = h(
    "section",
    { "aria-label": "Stored runs" },
    h(
      "header",
      {},
      h("h3", {}, "Or open a stored run"),
      h("label", { class: "checkbox" }, traced, "With traced runs, such as this page's"),
    ),
    h("div", { class: "row search" }, search, byId),
    fault,
    list,
  );
  return bound(section, () => {
    const words = search.value.trim();
    byId.hidden = !ID.test(words);
    list.show({
      route: `v1/runs?${new URLSearchParams({ limit: String(limit), ...(words && { search: words }) })}`,
    });
  });
}

export function openDialog() {
  /** @type {Attempt} */
  const attempt = async (place, open) => {
    try {
      tell(await open());
      dialog.close();
    } catch (error) {
      replace(place, failure(messageOf(error)));
    }
  };
  const noRuns = note("Stored runs open here too, once the server is started with --store FILE --show-runs.");
  const dialog = showDialog("Open", pasteForm(attempt), model.show_runs ? storedRuns(attempt) : noRuns);
}
