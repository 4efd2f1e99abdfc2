//! What every front end knows of an inspection's query.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use utoipa::PartialSchema;

use crate::{Error, Result};

/// The parameters of an inspection: a struct whose members all have defaults.
///
/// Its members, with their doc comments, are also the route's fields, the command's flags and Python's keywords.
pub trait Query: DeserializeOwned + PartialSchema {
    /// The JSON Schema of each member.
    fn members() -> Map<String, Value> {
        let schema = json!(Self::schema());
        // A struct that flattens another is an `allOf`.
        let parts = schema["allOf"].as_array().map_or(std::slice::from_ref(&schema), Vec::as_slice);
        parts.iter().filter_map(|part| part["properties"].as_object().cloned()).flatten().collect()
    }

    /// Reads the query's members, and removes them from `object`. Null means absent, and a number
    /// may stand for a list of one.
    ///
    /// # Errors
    /// Names the first member whose value has the wrong type.
    fn take(object: &mut Map<String, Value>) -> Result<Self> {
        let given = |(name, schema): (String, Value)| match object.shift_remove(&name)? {
            Value::Null => None,
            one @ Value::Number(_) if schema["type"] == "array" => Some((name, json!([one]))),
            value => Some((name, value)),
        };
        let own: Map<_, _> = Self::members().into_iter().filter_map(given).collect();
        Self::deserialize(&own).map_err(|error| {
            // Serde does not say which member it was reading.
            let faulty = own.iter().find(|&(name, value)| Self::deserialize(json!({name: value})).is_err());
            let name = faulty.map_or("query", |(name, _)| name);
            Error::invalid(name, format!("`{name}` cannot be read: {error}"))
        })
    }
}

impl<Q: DeserializeOwned + PartialSchema> Query for Q {}
