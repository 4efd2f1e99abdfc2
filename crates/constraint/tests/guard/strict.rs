//! Judges a reply without the crate's help.

use std::collections::HashSet;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Panics unless `text` is JSON without repeated keys that `schema` accepts.
pub fn assert_valid(schema: &Value, text: &str) -> Value {
    let document = parse(text);
    let validator = jsonschema::options().offline().should_validate_formats(false).build(schema).unwrap();
    if let Err(error) = validator.validate(&document) {
        panic!("{text} breaks {schema}: {error}");
    }
    document
}

pub fn parse(text: &str) -> Value {
    serde_json::from_str::<UniqueKeys>(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    serde_json::from_str(text).unwrap()
}

/// Every key and string of a document, decoded.
pub fn strings(document: &Value) -> Vec<String> {
    match document {
        Value::String(string) => vec![string.clone()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members.keys().cloned().chain(members.values().flat_map(strings)).collect(),
        _ => Vec::new(),
    }
}

struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, Self)) = members.next_entry::<String, Self>()? {
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("the key {key:?} is repeated")));
            }
        }
        Ok(self)
    }
}
