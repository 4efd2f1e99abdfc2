//! The server's description of itself, made from the tables of routes and of request fields.

use pellucid_engine::{Domain, Field, FieldGroup, FieldKind, parameters};
use pellucid_wire::{Chunk, ErrorResponse, Response};
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use crate::routes::{Audience, Route};

#[derive(OpenApi)]
#[openapi(components(schemas(Response, Chunk, ErrorResponse)))]
struct WireTypes;

pub(crate) fn document(routes: &[Route]) -> Value {
    let mut components = json!(WireTypes::openapi().components);
    components["securitySchemes"] = json!({"key": {"type": "http", "scheme": "bearer"}});
    let described = routes.iter().filter(|route| route.audience != Audience::Browser);
    json!({
        "openapi": "3.1.0",
        "info": {"title": "pellucid", "version": env!("CARGO_PKG_VERSION")},
        "paths": described.map(|route| (route.path.replace('*', ""), path_item(route))).collect::<Value>(),
        "components": components,
    })
}

fn path_item(route: &Route) -> Value {
    let content = route.answers.iter().map(|(media, schema)| (*media, json!({"schema": schema})));
    let as_json = |schema: &Value| json!({"application/json": {"schema": schema}});
    let mut operation = json!({
        "summary": route.summary,
        "responses": {
            "200": {"description": "The answer.", "content": content.collect::<Value>()},
            "default": {"description": "A refusal or a failure.", "content": as_json(&reference("ErrorResponse"))},
        },
    });
    if route.audience != Audience::Anyone {
        // The empty alternative is a server that has no key.
        operation["security"] = json!([{"key": []}, {}]);
    }
    if let Some((_, name)) = route.path.strip_suffix('}').and_then(|path| path.rsplit_once(['{', '*'])) {
        operation["parameters"] =
            json!([{"name": name, "in": "path", "required": true, "schema": {"type": "string"}}]);
    }
    let Some(body) = &route.body else { return json!({"get": operation}) };
    operation["requestBody"] = json!({"required": true, "content": as_json(body)});
    json!({"post": operation})
}

/// One of the wire types, by name.
pub(crate) fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

pub(crate) fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// The member that picks a model.
pub(crate) fn model() -> Value {
    json!({"type": "string", "description": "A name from /v1/models. Any other means the only model of the right kind."})
}

pub(crate) fn list(of: &str) -> Value {
    json!({"type": "array", "items": {"type": of}})
}

/// A body of `prompt` or `messages`, the request fields of some groups, and a route's `own` properties.
pub(crate) fn request(groups: impl Fn(FieldGroup) -> bool, own: Value) -> Value {
    let message = object(json!({
        "role": {"enum": ["system", "developer", "user", "assistant", "tool"]},
        "content": {"type": ["string", "array", "null"], "description": "Text, or a list of text parts."},
        "tool_calls": list("object"),
        "tool_call_id": {"type": "string"},
    }));
    let mut properties = Map::from_iter([
        ("prompt".to_owned(), json!({"anyOf": [{"type": "string"}, list("integer")]})),
        ("messages".to_owned(), json!({"type": "array", "items": message})),
    ]);
    let fields = Field::all().iter().filter(|field| groups(field.group));
    properties.extend(fields.map(|field| (field.name.to_owned(), schema_of(field))));
    properties.extend(own.as_object().cloned().unwrap_or_default());
    object(properties.into())
}

fn schema_of(field: &Field) -> Value {
    let mut schema = match field.kind {
        FieldKind::Bool => json!({"type": "boolean"}),
        FieldKind::Integer => json!({"type": "integer"}),
        FieldKind::Number => json!({"type": "number"}),
        FieldKind::Text => json!({"type": "string"}),
        FieldKind::Keyword(words) => json!({"enum": words}),
        FieldKind::Texts => json!({"anyOf": [{"type": "string"}, list("string")]}),
        FieldKind::TokenIds => list("integer"),
        _ => json!({}),
    };
    schema["description"] = field.help.into();
    match parameters().iter().find(|parameter| parameter.name == field.name).map(|it| &it.domain) {
        Some(Domain::Number { range, off, .. }) => {
            (schema["minimum"], schema["maximum"]) =
                (json!(off.unwrap_or(*range.start())), json!(range.end()));
        }
        Some(Domain::Integer { least, .. }) => schema["minimum"] = json!(least),
        _ => {}
    }
    schema
}
