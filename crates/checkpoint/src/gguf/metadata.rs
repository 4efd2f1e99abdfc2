//! A GGUF file's keys and values.

use std::collections::BTreeMap;

use crate::{Error, Result};

/// A value of the metadata. Writers differ on the widths of numbers, so widths are not kept.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Value {
    Int(i128),
    Float(f64),
    Bool(bool),
    String(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Bools(Vec<bool>),
    Strings(Vec<String>),
    /// Something that no model of ours needs, described for the error if it is asked for.
    Other(&'static str),
}

impl Value {
    fn describe(&self) -> String {
        match self {
            Self::Int(value) => value.to_string(),
            Self::Float(value) => format!("{value:?}"),
            Self::Bool(value) => value.to_string(),
            Self::String(_) => "a string".into(),
            Self::Ints(values) => format!("a list of {} integers", values.len()),
            Self::Floats(values) => format!("a list of {} numbers", values.len()),
            Self::Bools(values) => format!("a list of {} booleans", values.len()),
            Self::Strings(values) => format!("a list of {} strings", values.len()),
            Self::Other(what) => (*what).into(),
        }
    }
}

/// The keys and values at the head of a GGUF file.
///
/// Ask for `usize`, `u32`, `u64`, `i64`, `f32`, `f64`, `bool`, `&str`, `&[String]`, `&[i64]`,
/// `&[f32]` or `&[bool]`, as in `metadata.require::<usize>("llama.block_count")`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata(pub(super) BTreeMap<String, Value>);

impl Metadata {
    /// The value of a key that may be absent. One of another kind is an error that names the key.
    pub fn get<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        T::from_value(value).map(Some).ok_or_else(|| Error::Key {
            key: key.into(),
            problem: format!("should be {}, but is {}", T::EXPECTED, value.describe()),
        })
    }

    /// The value of a key that must be there.
    pub fn require<'a, T: FromValue<'a>>(&'a self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Error::Key { key: key.into(), problem: "is missing".into() })
    }

    /// The value of a key that may hold more than one kind.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    /// Every key and value, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

impl<K: Into<String>> FromIterator<(K, Value)> for Metadata {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

/// A type that [`Metadata::get`] can give.
pub trait FromValue<'a>: Sized {
    /// What to call it in an error.
    const EXPECTED: &'static str;

    /// The value, if it is of this kind and in range.
    fn from_value(value: &'a Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty, $expected:literal, $($pattern:pat => $result:expr),+;)+) => {$(
        impl<'a> FromValue<'a> for $type {
            const EXPECTED: &'static str = $expected;

            fn from_value(value: &'a Value) -> Option<Self> {
                match value {
                    $($pattern => $result,)+
                    _ => None,
                }
            }
        }
    )+};
}

from_value! {
    usize, "a whole number, 0 or more", Value::Int(n) => (*n).try_into().ok();
    u64, "a whole number, 0 or more", Value::Int(n) => (*n).try_into().ok();
    u32, "a whole number from 0 to 4294967295", Value::Int(n) => (*n).try_into().ok();
    i64, "a 64-bit integer", Value::Int(n) => (*n).try_into().ok();
    f32, "a number", Value::Float(x) => Some(*x as f32), Value::Int(n) => Some(*n as f32);
    f64, "a number", Value::Float(x) => Some(*x), Value::Int(n) => Some(*n as f64);
    bool, "true or false", Value::Bool(value) => Some(*value);
    &'a str, "a string", Value::String(text) => Some(text);
    &'a [i64], "a list of integers", Value::Ints(values) => Some(values);
    &'a [f32], "a list of numbers", Value::Floats(values) => Some(values);
    &'a [bool], "a list of booleans", Value::Bools(values) => Some(values);
    &'a [String], "a list of strings", Value::Strings(values) => Some(values);
}
