//! One row of input, wherever it came from.

use pellucid_problem::{Problem, listed};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::Result;

/// One row of input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Its place among the rows, from 1. It stands in for a missing `id`.
    pub number: usize,
    /// The line that it starts on, or its row in a sheet, if it came from a file.
    pub line: Option<usize>,
    /// Its values, by column.
    pub fields: Map<String, Value>,
    /// Whether the values are a table's cells, which spell numbers and lists as text.
    pub cells: bool,
    /// From a workbook: what each of `fields` was before it became text.
    pub cell_types: Vec<CellType>,
    /// Whether its file has semicolons between the cells, as those do that write 0,7 for 0.7.
    pub decimal_comma: bool,
    /// The column that names it, if that is not `id`.
    pub id_column: Option<String>,
    /// Why it could not be read in full.
    pub problem: Option<Problem>,
    /// What was assumed in reading it.
    pub warning: Option<Problem>,
}

/// What a workbook's cell holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CellType {
    /// Text, or anything that only text keeps as it is.
    #[default]
    Text,
    /// A number.
    Number,
    /// `TRUE` or `FALSE`.
    Bool,
    /// A day, perhaps with a time, in ISO 8601.
    Date,
}

impl Record {
    /// A row of JSON values.
    pub fn new(number: usize, fields: Map<String, Value>) -> Self {
        Self { number, fields, ..Self::default() }
    }

    /// Its id column, or its `id`, or the `custom_id` of OpenAI's Batch format. Without one, its number.
    pub fn id(&self) -> Value {
        let value = |name: &str| self.get(name).ok()?.filter(|id| *id != "");
        let given = match &self.id_column {
            Some(name) => value(name),
            None => value("custom_id").or_else(|| value("id")),
        };
        given.cloned().unwrap_or_else(|| self.number.into())
    }

    /// A cell that spells a number with a decimal comma, as JSON spells it: `1.234,5` becomes `1234.5`.
    ///
    /// `1,234` is a fraction only in a file with semicolons. Elsewhere it is left as it is.
    pub fn with_decimal_point(&self, cell: &str) -> Option<String> {
        let (whole, fraction) = cell.trim().split_once(',')?;
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let mut groups = whole.strip_prefix('-').unwrap_or(whole).split(['.', ' ', '\u{a0}', '\u{202f}']);
        let first = groups.next()?;
        let is_number =
            is_digits(first) && groups.all(|it| is_digits(it) && it.len() == 3) && is_digits(fraction);
        let could_be_thousands = fraction.len() == 3 && first != "0" && !self.decimal_comma;
        let whole: String = whole.chars().filter(|it| it.is_ascii_digit() || *it == '-').collect();
        (self.cells && is_number && !could_be_thousands).then(|| format!("{whole}.{fraction}"))
    }

    /// Where a message says that it is.
    pub fn place(&self) -> String {
        match self.line {
            Some(line) if self.cell_types.is_empty() => format!("line {line}"),
            Some(row) => format!("row {row} of the sheet"),
            None => format!("row {}", self.number),
        }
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

/// What `Order ID`, `order_id` and `orderId` have in common. An accent is the same however it is composed.
pub fn loosely(name: &str) -> String {
    name.nfkc()
        .filter(|&character| character.is_alphanumeric() || is_combining_mark(character))
        .flat_map(char::to_lowercase)
        .collect()
}
