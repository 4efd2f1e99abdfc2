// Keeps the address in step with the state, so that a reload loses nothing and Back goes to the last view.

import { messageOf } from "./api.js";
import { decode, encode } from "./link.js";
import { model } from "./model.js";
import { openRun } from "./open.js";
import { readShortBranches, readShortRequest } from "./short-link.js";
import { change, DEFAULTS, state, tell, watch } from "./state.js";

/** A longer state stays out of the address, in the tab's own history. */
const MAX_LINK = 200_000;

/** Browsers limit how often the address may change, and a slider would pass that limit. */
const SAVE_MS = 300;

/** Names the entries of the history that belong to one opened link. */
let visit = "";
/** @type {unknown[]} */
let saved = [];
let savedView = "";
let waiting = 0;
let opening = false;

/** The address that brings back the present state, if one can hold it. */
export function link() {
  const fragment = encode(state);
  return fragment.length <= MAX_LINK ? new URL(`#${fragment}`, location.href).href : undefined;
}

/**
 * What Back returns to.
 * @param {typeof state} state
 */
const place = ({ view, step, token, anchor, cause }) => ({ view, step, token, anchor, cause });

function save() {
  const values = Object.values(state);
  const moved = state.view !== savedView;
  if (opening || (waiting && !moved) || values.every((value, at) => value === saved[at])) return;
  [saved, savedView] = [values, state.view];
  const whole = encode(state);
  const kept = whole.length > MAX_LINK ? whole : undefined;
  const fragment = kept ? `${encode({ ...DEFAULTS, ...place(state) })}&kept` : whole;
  try {
    history[moved ? "pushState" : "replaceState"]({ visit, kept }, "", `#${fragment}`);
  } catch (error) {
    tell([`the browser would not keep this state, so a reload loses it: ${messageOf(error)}`]);
  }
  clearTimeout(waiting);
  waiting = setTimeout(() => {
    waiting = 0;
    save();
  }, SAVE_MS);
}

/** Takes the whole state from the address. */
async function open() {
  const fields = new URLSearchParams(history.state?.kept ?? location.hash.slice(1));
  const { state: read, unread, lost } = decode(fields);
  const isShort = !fields.has("request");
  change({ fingerprint: read.fingerprint });
  if (isShort) read.request = readShortRequest(fields, unread);
  if (isShort && fields.has("branches")) {
    Object.assign(read, await readShortBranches(fields, read).catch(() => void unread.push("branches")));
  }
  visit = history.state?.visit ?? String(Math.random());
  change(read);
  const run = fields.get("run");
  const remarks = run ? await openRun(run, Number(fields.get("choice"))).catch((it) => [messageOf(it)]) : [];
  if (unread.length > 0) remarks.push(`this link is damaged, so defaults stand in for: ${unread.join(", ")}`);
  if (lost.length > 0)
    remarks.push(`these held another model's token ids, and were left out: ${lost.join(", ")}`);
  if (fields.has("kept"))
    remarks.push("this state was too long for a link, so only the tab that made it has it");
  tell(remarks);
}

async function read() {
  opening = true;
  if (visit && history.state?.visit === visit) {
    // Back changes what is in view, and takes none of the work away.
    change(place(decode(new URLSearchParams(location.hash.slice(1))).state));
  } else await open();
  [opening, saved, savedView] = [false, [], state.view];
  save();
}

export async function followAddress() {
  DEFAULTS.fingerprint = model.fingerprint;
  DEFAULTS.request = readShortRequest(new URLSearchParams(), []);
  await read();
  addEventListener("popstate", read);
  watch(save);
}
