//! How the value of a field is read from JSON and written back.

use std::collections::BTreeMap;

use pellucid_sampler::TokenName;
use serde_json::{Map, Value};

/// The type of a request field, for front ends that list the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldKind {
    /// True or false.
    Bool,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// A string.
    Text,
    /// One of these strings.
    Keyword(&'static [&'static str]),
    /// A list of strings, or one string.
    Texts,
    /// A list of token ids.
    TokenIds,
    /// A structure of its own, given as JSON.
    Json,
}

/// A value, or what is wrong with it, worded to follow the field's name. A second line gives the way out.
pub(super) type Parsed<T> = Result<T, String>;

pub(super) trait FieldValue: Sized {
    const KIND: FieldKind = FieldKind::Json;

    fn parse(value: Value) -> Parsed<Self>;

    fn to_json(&self) -> Value;
}

/// A value as a message quotes it, cut short if it is long.
pub(super) fn shown(value: &Value) -> String {
    shortened(&value.to_string())
}

pub(super) fn shortened(text: &str) -> String {
    pellucid_problem::excerpt(text, 60)
}

pub(super) fn texts(texts: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    texts.into_iter().map(Into::into).collect()
}

pub(super) fn expected(what: &str, value: &Value) -> String {
    format!("must be {what}, but is {}", shown(value))
}

/// Reads an object's member. Null means absent.
pub(super) fn take<T: FieldValue>(object: &mut Map<String, Value>, key: &str) -> Parsed<Option<T>> {
    take_with(object, key, T::parse)
}

pub(super) fn take_with<T>(
    object: &mut Map<String, Value>,
    key: &str,
    parse: fn(Value) -> Parsed<T>,
) -> Parsed<Option<T>> {
    let value = object.shift_remove(key).filter(|value| !value.is_null());
    value.map(parse).transpose().map_err(|fault| format!("has a `{key}` that {fault}"))
}

pub(super) fn require<T: FieldValue>(object: &mut Map<String, Value>, key: &str) -> Parsed<T> {
    take(object, key)?.ok_or_else(|| format!("has no `{key}`"))
}

pub(super) fn list<T>(value: Value, what: &str, parse: impl Fn(Value) -> Parsed<T>) -> Parsed<Vec<T>> {
    let Value::Array(items) = value else { return Err(expected(what, &value)) };
    let item = |(index, item)| parse(item).map_err(|fault| format!("has an item [{index}] that {fault}"));
    items.into_iter().enumerate().map(item).collect()
}

/// Many clients have one type of number, and write 5 as 5.0.
pub(super) fn whole_number(value: &Value) -> Option<i128> {
    const EXACT: f64 = (1u64 << 53) as f64;
    let float = || value.as_f64().filter(|x| x.fract() == 0.0 && x.abs() <= EXACT).map(|x| x as i128);
    value.as_number()?.as_i128().or_else(float)
}

/// Defines how a type that JSON has too is read. It is written back as it is.
macro_rules! plain_values {
    ($($type:ty as $kind:ident, |$value:ident| $parse:expr;)*) => {$(
        impl FieldValue for $type {
            const KIND: FieldKind = FieldKind::$kind;

            fn parse($value: Value) -> Parsed<Self> {
                $parse
            }

            fn to_json(&self) -> Value {
                serde_json::json!(self)
            }
        }
    )*};
}

plain_values! {
    i64 as Integer, |value| integer(&value, "a whole number");
    u32 as Integer, |value| integer(&value, "a token id");
    u64 as Integer, |value| integer(&value, "a whole number from 0 to 2^64 - 1");
    usize as Integer, |value| integer(&value, "a whole number, 0 or more");
    f64 as Number, |value| value.as_f64().ok_or_else(|| expected("a number", &value));
    bool as Bool, |value| value.as_bool().ok_or_else(|| expected("true or false", &value));
    Vec<u32> as TokenIds, |value| list(value, "a list of token ids", u32::parse);
    String as Text, |value| match value {
        Value::String(text) => Ok(text),
        other => Err(expected("a string", &other)),
    };
    Vec<String> as Texts, |value| match value {
        Value::String(text) => Ok(vec![text]),
        other => list(other, "a string or a list of strings", String::parse),
    };
    Map<String, Value> as Json, |value| match value {
        Value::Object(object) => Ok(object),
        other => Err(expected("an object", &other)),
    };
}

fn integer<T: TryFrom<i128>>(value: &Value, what: &str) -> Parsed<T> {
    whole_number(value).and_then(|x| x.try_into().ok()).ok_or_else(|| expected(what, value))
}

/// `logit_bias`, as OpenAI writes it (`{"11": 100}`) or as llama.cpp does (`[[11, 100]]`). A key
/// that is not a number is a token's text.
pub(super) fn biases(value: Value) -> Parsed<BTreeMap<TokenName, f64>> {
    let pairs = match value {
        Value::Object(object) => object.into_iter().map(|(id, bias)| [id.into(), bias]).collect(),
        other => list(other, r#"an object such as {"11": -5}, or a list of pairs"#, |pair| {
            let items = pair.as_array().cloned().and_then(|items| <[Value; 2]>::try_from(items).ok());
            items.ok_or_else(|| expected("a token and a bias", &pair))
        })?,
    };
    let mut biases = BTreeMap::new();
    for [key, bias] in pairs {
        let id = match key.as_str() {
            Some("") => None,
            Some(text) if text.parse::<i128>().is_ok() => text.parse().ok().map(TokenName::Id),
            Some(text) => Some(TokenName::Text(text.to_owned())),
            None => u32::parse(key.clone()).ok().map(TokenName::Id),
        };
        let id =
            id.ok_or_else(|| format!("has the key {}, which is not a token's id or text", shown(&key)))?;
        let bias = f64::parse(bias).map_err(|fault| format!("has a bias for token {id} that {fault}"))?;
        if biases.insert(id.clone(), bias).is_some() {
            return Err(format!("names token {id} twice"));
        }
    }
    Ok(biases)
}

impl<T: FieldValue> FieldValue for Option<T> {
    const KIND: FieldKind = T::KIND;

    fn parse(value: Value) -> Parsed<Self> {
        T::parse(value).map(Some)
    }

    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_json)
    }
}

/// Defines an enum as `named!` does, as the type of a field.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        crate::named::named! { $(#[$doc])* $name { $($(#[$variant_doc])* $variant = $word,)* } }

        impl FieldValue for $name {
            const KIND: FieldKind = FieldKind::Keyword(&[$($word),*]);

            fn parse(value: Value) -> Parsed<Self> {
                match value.as_str() {
                    $(Some($word) => Ok(Self::$variant),)*
                    _ => Err(expected(&format!("one of {}", [$($word),*].join(", ")), &value)),
                }
            }

            fn to_json(&self) -> Value {
                self.as_str().into()
            }
        }
    };
}
pub(super) use keywords;
