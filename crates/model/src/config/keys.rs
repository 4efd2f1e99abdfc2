//! Typed, checked access to a configuration in transformers' spelling.

use serde_json::{Map, Value};

use crate::error::{ModelError, Result};

/// No count or width in a model comes near this, and products of two cannot overflow.
const LARGEST_SIZE: u64 = 1 << 24;

/// A JSON object in which `null` means absent.
#[derive(Clone, Copy)]
pub(crate) struct Keys<'a>(pub &'a Map<String, Value>);

impl<'a> Keys<'a> {
    /// Whether the key is written out as `null`, which switches some defaults off.
    pub fn is_null(self, key: &str) -> bool {
        self.0.get(key).is_some_and(Value::is_null)
    }

    pub fn size(self, key: &str) -> Result<Option<usize>> {
        let parse = |value: &Value| value.as_u64().filter(|size| (1..=LARGEST_SIZE).contains(size));
        Ok(self.get(key, "a whole number from 1 to 16,777,216", parse)?.map(|size| size as usize))
    }

    pub fn required_size(self, key: &str) -> Result<usize> {
        self.size(key)?.ok_or_else(|| missing(key))
    }

    pub fn index(self, key: &str) -> Result<Option<usize>> {
        self.get(key, "a whole number", as_index)
    }

    pub fn positive(self, key: &str) -> Result<Option<f64>> {
        self.get(key, "a positive number", |value| {
            value.as_f64().filter(|&x| (x as f32).is_normal() && x > 0.0)
        })
    }

    pub fn required_positive(self, key: &str) -> Result<f64> {
        self.positive(key)?.ok_or_else(|| missing(key))
    }

    pub fn flag(self, key: &str) -> Result<Option<bool>> {
        self.get(key, "true or false", Value::as_bool)
    }

    pub fn text(self, key: &str) -> Result<Option<&'a str>> {
        self.get(key, "a string", Value::as_str)
    }

    pub fn object(self, key: &str) -> Result<Option<Self>> {
        self.get(key, "an object", |value| value.as_object().map(Keys))
    }

    pub fn indices(self, key: &str) -> Result<Option<Vec<usize>>> {
        self.get(key, "a list of whole numbers", |value| value.as_array()?.iter().map(as_index).collect())
    }

    /// A list of so many positive numbers.
    pub fn factors(self, key: &str, len: usize) -> Result<Option<Vec<f32>>> {
        self.get(key, &format!("a list of {len} positive numbers"), |value| {
            let factor = |item: &Value| Some(item.as_f64()? as f32).filter(|&x| x.is_normal() && x > 0.0);
            value.as_array().filter(|items| items.len() == len)?.iter().map(factor).collect()
        })
    }

    /// A list with an item for each layer.
    pub fn per_layer<T>(
        self,
        key: &str,
        layers: usize,
        item: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<Vec<T>>> {
        self.get(key, &format!("a list with a known value for each of the {layers} layers"), |value| {
            value.as_array().filter(|items| items.len() == layers)?.iter().map(&item).collect()
        })
    }

    /// Refuses a feature that is switched on, and that the decoder does not have.
    pub fn refuse(self, key: &str) -> Result<()> {
        match self.0.get(key) {
            None | Some(Value::Null | Value::Bool(false)) => Ok(()),
            Some(value) if value.as_f64() == Some(0.0) => Ok(()),
            Some(_) => {
                Err(ModelError::unsupported(format!("a model with `{key}`"), "choose a model without it"))
            }
        }
    }

    fn get<T>(self, key: &str, expected: &str, parse: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        let Some(value) = self.0.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
        let invalid =
            || ModelError::config(format!("`{key}` is {:.80}, but must be {expected}", value.to_string()));
        parse(value).map(Some).ok_or_else(invalid)
    }
}

fn as_index(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

fn missing(key: &str) -> ModelError {
    ModelError::config(format!("`{key}` is missing"))
}
