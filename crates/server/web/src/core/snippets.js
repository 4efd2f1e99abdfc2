// A request, written out for other tools.

/** @import { Call, Fields } from "./types.js" */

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
  const body = `-d ${quoted(JSON.stringify(call.body))}`;
  return [`curl ${quoted(address(call))}`, "-H 'Content-Type: application/json'", ...key, body].join(
    " \\\n  ",
  );
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function literal(value) {
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (value === null) return "None";
  if (typeof value === "object") return `{${entries(value).join(", ")}}`;
  return typeof value === "boolean" ? (value ? "True" : "False") : JSON.stringify(value);
}

/** @param {object} object */
const given = (object) => Object.entries(object).filter(([, value]) => value !== undefined);

/** @param {object} object */
const entries = (object) => given(object).map(([name, value]) => `${literal(name)}: ${literal(value)}`);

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
    ...entries(call.body).map((entry) => `    ${entry},`),
    "}",
    `headers = {"Content-Type": "application/json"${key}}`,
    `request = Request(${literal(address(call))}, json.dumps(body).encode(), headers)`,
    "print(json.dumps(json.load(urlopen(request)), indent=2))",
  ].join("\n");
}

/**
 * The command that does without a server.
 * @param {Call} call
 * @param {string} model
 */
export function asCommand({ route, body }, model) {
  const name = route.startsWith("v1/inspect/") ? route.slice("v1/inspect/".length) : "run";
  const { prompt, messages, corpus, json_schema, ...fields } = body;
  const turns = /** @type {{role: string, content: string}[]} */ (messages ?? []);
  const text = turns.at(-1)?.content ?? prompt;
  const words = [`pellucid ${name}`];
  if (corpus !== undefined) words.push(`--corpus ${asFile(String(corpus))}`);
  else if (fields.logits === undefined) words.push(`-m ${quoted(model)}`);
  if (json_schema) words.push(`--schema-file ${asFile(String(json_schema))}`);
  words.push(...flags(fields));
  if (name === "tokens")
    words.push(`-- ${quoted(String(text))}${messages ? "  # without the template" : ""}`);
  else if (Array.isArray(text) || turns.length > 1)
    words.push(`--settings ${asFile(JSON.stringify({ prompt, messages }))}`);
  else if (text !== undefined) {
    const mode = name === "run" ? (messages ? "" : "--raw ") : messages ? "--chat " : "";
    words.push(`${mode}-- ${quoted(String(text))}`);
  }
  return words.join(" \\\n  ");
}

/** @param {Fields} fields */
const flags = (fields) =>
  given(fields).flatMap(([name, value]) => {
    const flag = `--${name.replaceAll("_", "-")}`;
    if (typeof value === "boolean") return value ? [flag] : [];
    return [
      [value]
        .flat()
        .map((item) => `${flag}=${quoted(String(item))}`)
        .join(" "),
    ];
  });
