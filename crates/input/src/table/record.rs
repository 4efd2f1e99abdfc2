//! One row of input, wherever it came from.

use pellucid_problem::{Problem, listed};
use serde_json::{Map, Value};

use crate::Result;

/// One row of input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Its place among the rows, from 1. It stands in for a missing `id`.
    pub number: usize,
    /// The line that it starts on, if it came from a file.
    pub line: Option<usize>,
    /// Its values, by column.
    pub fields: Map<String, Value>,
    /// Whether the values are a table's cells, which spell numbers and lists as text.
    pub cells: bool,
    /// Why it could not be read in full.
    pub problem: Option<Problem>,
}

impl Record {
    /// A row of JSON values.
    pub fn new(number: usize, fields: Map<String, Value>) -> Self {
        Self { number, fields, ..Self::default() }
    }

    /// Its `id`, or the `custom_id` of OpenAI's Batch format, or else its number.
    pub fn id(&self) -> Value {
        let given =
            ["custom_id", "id"].into_iter().find_map(|name| self.get(name).ok()?.filter(|id| *id != ""));
        given.cloned().unwrap_or_else(|| self.number.into())
    }

    /// Where a message says that it is.
    pub fn place(&self) -> String {
        self.line.map_or_else(|| format!("row {}", self.number), |line| format!("line {line}"))
    }

    /// The value in the column `name`, however its case and spaces are written. Null is absent.
    pub fn get(&self, name: &str) -> Result<Option<&Value>> {
        Ok(self.key(name)?.map(|key| &self.fields[key]).filter(|value| !value.is_null()))
    }

    /// The key in `fields` of the column `name`. It is an error if two columns match equally well.
    pub fn key(&self, name: &str) -> Result<Option<&str>> {
        if let Some((key, _)) = self.fields.get_key_value(name) {
            return Ok(Some(key));
        }
        let loose = loosely(name);
        let keys: Vec<_> =
            self.fields.keys().map(String::as_str).filter(|key| loosely(key) == loose).collect();
        match keys[..] {
            [] | [_] => Ok(keys.first().copied()),
            _ => Err(Problem::new(format!("`{name}` could be any of the columns {}", listed(keys)))
                .remedy("rename all but one")),
        }
    }

    /// The columns that `names` refer to, under those names: the variables of a template.
    pub fn variables(&self, names: &[String]) -> Result<Map<String, Value>> {
        let variable =
            |name: &String| self.get(name).map(|value| Some((name.clone(), value?.clone()))).transpose();
        names.iter().filter_map(variable).collect()
    }
}

/// What `Order ID`, `order_id` and `orderId` have in common.
pub fn loosely(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
