// What the server has said of its models, and of the fields of a request.

/** @import { Field, Model } from "./types.js" */

/** @type {Model[]} Those that write text. Filled in before any view is made. */
export const served = [];

/** The one that the state has chosen. */
export const model = /** @type {Model} */ ({});

/** @param {string | null} fingerprint */
export const servedWith = (fingerprint) => served.find((each) => each.fingerprint === fingerprint);

/**
 * The field that sends a request to one model, where there are several.
 * @param {string} fingerprint
 */
export const addressedTo = (fingerprint = model.fingerprint) =>
  served.length > 1 ? { model: servedWith(fingerprint)?.name } : {};

/** @type {Field} The server's short way to write a `response_format`. */
export const SCHEMA = {
  name: "json_schema",
  kind: "json",
  words: [],
  group: "Constraints",
  help: "Makes the reply valid under this JSON Schema.",
};

/** @param {string} name */
export const fieldNamed = (name) => [...model.fields, SCHEMA].find((field) => field.name === name);
