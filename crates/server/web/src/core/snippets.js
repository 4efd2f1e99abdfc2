// A request, written out for other tools.

/** @import { Call, Fields } from "./types.js" */
import { addressee } from "./api.js";
import { given, Raw, respell, stringify, textOf } from "./json.js";
import { fieldNamed } from "./model.js";

/** The routes under `/v1/inspect` that have a command. */
const COMMANDS = ["tokens", "next", "attention", "lens", "neighbors"];

/** @type {Record<string, string>} */
const PYTHON = { true: "True", false: "False", null: "None", ",": ", ", ":": ": " };

/** @param {string} text */
const quoted = (text) => (/^[\w./:=,@+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

/** @param {string} text */
const asFile = (text) => `<(printf %s ${quoted(text)})`;

/** @param {Call} call */
const address = ({ route }) => new URL(route, location.href).href;

/**
 * @param {Call} call
 * @param {boolean} withKey
 */
export function asCurl(call, withKey) {
  const key = withKey ? [`-H "Authorization: Bearer $PELLUCID_API_KEY"`] : [];
  const body = `-d ${quoted(stringify(call.body ?? {}))}`;
  return [`curl ${quoted(address(call))}`, "-H 'Content-Type: application/json'", ...key, body].join(
    " \\\n  ",
  );
}

/** @param {unknown} value */
const literal = (value) =>
  respell(textOf(value), (piece) => PYTHON[piece.trim()] ?? JSON.stringify(JSON.parse(piece)));

/**
 * @param {Call} call
 * @param {boolean} withKey
 */
export function asPython(call, withKey) {
  const key = withKey ? `, "Authorization": "Bearer " + os.environ["PELLUCID_API_KEY"]` : "";
  return [
    "import json",
    ...(withKey ? ["import os"] : []),
    "from urllib.request import Request, urlopen",
    "",
    "body = {",
    ...given(call.body ?? {}).map(([name, value]) => `    ${literal(name)}: ${literal(value)},`),
    "}",
    `headers = {"Content-Type": "application/json"${key}}`,
    `request = Request(${literal(address(call))}, json.dumps(body).encode(), headers)`,
    "print(json.dumps(json.load(urlopen(request)), indent=2))",
  ].join("\n");
}

/** @param {unknown} value */
const parse = (value) => (value instanceof Raw ? JSON.parse(value.text) : value);

/**
 * The command that does without a server, if there is one.
 * @param {Call} call
 */
export function asCommand(call) {
  const [{ route, body = {} }, model] = [call, addressee(call)];
  const name = route.endsWith("completions") ? "run" : route.slice("v1/inspect/".length);
  if (!(name === "run" || COMMANDS.includes(name)) || body.after) return undefined;
  // Those are loaded from files that only the server knows.
  if (body.adapter || body.steer) return undefined;
  const { prompt, messages, corpus, model: _, ...fields } = body;
  const turns = parse(messages) ?? [];
  const text = turns.at(-1)?.content ?? parse(prompt);
  // Given no setting of the sampler's, `run` would choose a preset.
  if (name === "run" && !fields.preset) fields.temperature ??= model.defaults.temperature;

  /** @param {string} field any other field of a request goes in `--settings` */
  const hasFlag = (field) =>
    name === "run" || (name === "next" && (field === "seed" || fieldNamed(field)?.group === "Sampling"));
  /** @param {[string, unknown]} field */
  const isFlag = ([field, value]) =>
    typeof parse(value) !== "object" &&
    field !== "json_schema" &&
    (hasFlag(field) || !(value instanceof Raw));
  const isArgument =
    typeof text === "string" && (!messages || (turns.length === 1 && turns[0].role === "user"));
  /** @type {Fields} */
  const settings = Object.fromEntries(given(fields).filter((field) => !isFlag(field)));
  if (!isArgument) Object.assign(settings, { prompt, messages });
  const hasSettings = given(settings).length > 0;
  // `tokens` takes a text and nothing more.
  if (name === "tokens" && (hasSettings || messages)) return undefined;

  const words = [`pellucid ${name}`];
  if (corpus !== undefined) words.push(`--corpus ${asFile(String(corpus))}`);
  else if (fields.logits === undefined) words.push(`-m ${quoted(model.name)}`);
  words.push(...given(fields).filter(isFlag).flatMap(flag));
  if (hasSettings) words.push(`--settings ${asFile(stringify(settings))}`);
  if (isArgument) {
    const mode = name === "run" ? (messages || fields.raw ? "" : "--raw ") : messages ? "--chat " : "";
    words.push(`${mode}-- ${quoted(text)}`);
  }
  return words.join(" \\\n  ");
}

/** @param {[string, unknown]} field */
function flag([name, value]) {
  const flag = `--${name.replaceAll("_", "-")}`;
  if (typeof value === "boolean") return value ? [flag] : [];
  return [`${flag}=${quoted(typeof parse(value) === "string" ? parse(value) : textOf(value))}`];
}
