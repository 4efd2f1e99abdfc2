//! transformers' `tojson`, which is Python's `json.dumps`: keys in order, and no HTML escapes.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

use super::jinja::MAX_OUTPUT;
use super::mask;

const MAX_DEPTH: usize = 200;

/// The filter. If its text is `masked`, a stand-in grows as much as its character's escape would.
pub(super) fn filter(masked: bool) -> impl Fn(&Value, Option<bool>, Kwargs) -> Result<String, Error> {
    move |value, ensure_ascii, options| {
        let indent = options.get::<Option<Value>>("indent")?.map(|indent| match indent.as_i64() {
            Some(width) => " ".repeat(width.clamp(0, MAX_OUTPUT as i64) as usize),
            None => indent.to_string(),
        });
        let (comma, colon) = match options.get::<Option<Value>>("separators")? {
            Some(pair) => (pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string()),
            None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
        };
        let flag =
            |name| options.get::<Option<Value>>(name).map(|flag| flag.is_some_and(|flag| flag.is_true()));
        let (ascii, sorted) = (flag("ensure_ascii")? || ensure_ascii == Some(true), flag("sort_keys")?);
        options.assert_all_used()?;
        let mut writer = Writer { json: String::new(), indent, comma, colon, ascii, sorted, masked };
        writer.value(value, 0)?;
        Ok(writer.json)
    }
}

struct Writer {
    json: String,
    indent: Option<String>,
    comma: String,
    colon: String,
    ascii: bool,
    sorted: bool,
    masked: bool,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value.kind() {
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => self.items(['[', ']'], value, depth)?,
            ValueKind::Map => self.items(['{', '}'], value, depth)?,
            _ => self.json += &scalar(value)?,
        }
        Ok(())
    }

    fn items(&mut self, [open, close]: [char; 2], value: &Value, depth: usize) -> Result<(), Error> {
        let is_map = open == '{';
        let mut items: Vec<Value> = value.try_iter()?.take(MAX_OUTPUT / 8).collect();
        if items.len() == MAX_OUTPUT / 8 {
            return Err(too_large());
        }
        if is_map && self.sorted {
            items.sort();
        }
        self.json.push(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.json += &self.comma;
            }
            self.line_break(depth + 1)?;
            if is_map {
                self.string(&item.as_str().map_or_else(|| scalar(item), |key| Ok(key.to_owned()))?);
                self.json += &self.colon;
                self.value(&value.get_item(item)?, depth + 1)?;
            } else {
                self.value(item, depth + 1)?;
            }
        }
        if !items.is_empty() {
            self.line_break(depth)?;
        }
        self.json.push(close);
        Ok(())
    }

    /// Every item passes through here, so this is also where the limits are kept.
    fn line_break(&mut self, depth: usize) -> Result<(), Error> {
        let width = self.indent.as_ref().map_or(0, String::len) * depth;
        if depth > MAX_DEPTH || self.json.len() + width > MAX_OUTPUT {
            return Err(too_large());
        }
        if let Some(indent) = &self.indent {
            self.json.push('\n');
            self.json += &indent.repeat(depth);
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        self.json.push('"');
        for character in text.chars() {
            let original = mask::likeness(character).filter(|_| self.masked);
            let start = self.json.len();
            self.character(original.unwrap_or(character));
            if original.is_some() {
                let length = self.json[start..].chars().count();
                self.json.truncate(start);
                self.json.extend(std::iter::repeat_n(character, length));
            }
        }
        self.json.push('"');
    }

    fn character(&mut self, character: char) {
        match character {
            '"' | '\\' => self.json.extend(['\\', character]),
            '\n' => self.json += "\\n",
            '\r' => self.json += "\\r",
            '\t' => self.json += "\\t",
            '\u{8}' => self.json += "\\b",
            '\u{c}' => self.json += "\\f",
            _ if character < ' ' || (self.ascii && character > '~') => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    write!(self.json, "\\u{unit:04x}").expect("a String takes any write");
                }
            }
            _ => self.json.push(character),
        }
    }
}

fn scalar(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::None => Ok("null".into()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number if value.is_integer() => Ok(value.to_string()),
        ValueKind::Number => f64::try_from(value.clone()).map(float),
        kind => Err(Error::new(
            ErrorKind::InvalidOperation,
            format!("tojson cannot write a value that is {kind}"),
        )),
    }
}

/// Rust's `Debug` turns to an exponent where Python does, but Python gives it a sign and two digits.
fn float(number: f64) -> String {
    let text = format!("{number:?}").replace("inf", "Infinity");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

fn too_large() -> Error {
    let limits = format!("tojson writes at most {} MiB, nested {MAX_DEPTH} deep", MAX_OUTPUT >> 20);
    Error::new(ErrorKind::InvalidOperation, limits)
}
