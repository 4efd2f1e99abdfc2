//! The settings to try.

use std::str::FromStr;

use pellucid_engine::{Error, Field, Request, Result};
use serde_json::{Map, Value, json};

use crate::error::{invalid, refusal};
use crate::job::value_of_text;

const MAX_SETTINGS: usize = 1000;

/// One field and its values, as in `temperature=0,0.7,1.2`.
///
/// A comma inside brackets or double quotes belongs to its value, and `null` leaves the field unset.
#[derive(Clone, Debug)]
pub struct Axis {
    field: &'static str,
    values: Vec<Value>,
}

impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, values) =
            text.split_once('=').ok_or_else(|| invalid("write it as temperature=0,0.7,1.2"))?;
        let name = name.trim().trim_start_matches('-').replace('-', "_");
        let unknown =
            || refusal(format!("\"{name}\" is not a request field"), "name one such as temperature or top_p");
        let field = Field::named(&name).ok_or_else(unknown)?.name;
        let value = |text: &str| {
            let value = match serde_json::from_str(text) {
                Ok(Value::Null) => Value::Null,
                Ok(Value::String(quoted)) => value_of_text(field, &quoted),
                _ if text.is_empty() => return Err(invalid("a value is missing between the commas")),
                _ => value_of_text(field, text),
            };
            Request::from_json(json!({field: value}))?;
            Ok(value)
        };
        Ok(Self {
            field,
            values: split(values).into_iter().map(str::trim).map(value).collect::<Result<_>>()?,
        })
    }
}

fn split(text: &str) -> Vec<&str> {
    let mut nesting = pellucid_input::json::Nesting::default();
    let mut is_separator = |character: char| {
        nesting.push(u8::try_from(character).unwrap_or(b' '));
        character == ',' && nesting.is_outside()
    };
    text.split(&mut is_separator).collect()
}

/// Every combination, with the last axis changing fastest. No axes give one setting that changes nothing.
pub(super) fn settings(axes: &[Axis]) -> Result<Vec<Map<String, Value>>> {
    let mut settings = vec![Map::new()];
    for Axis { field, values } in axes {
        if settings[0].contains_key(*field) {
            return Err(refusal(format!("the grid has \"{field}\" twice"), "give all its values at once"));
        }
        if settings.len() * values.len() > MAX_SETTINGS {
            return Err(refusal(
                format!("the grid has more than the limit of {MAX_SETTINGS} combinations"),
                "try fewer values",
            ));
        }
        let with = |setting: &Map<_, _>, value: &Value| {
            setting.clone().into_iter().chain([((*field).to_owned(), value.clone())]).collect()
        };
        settings =
            settings.iter().flat_map(|setting| values.iter().map(|value| with(setting, value))).collect();
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_multiply_and_the_first_values_are_the_baseline() {
        let axes = ["top-p=1, .5", r#"stop=["a,b", "c"],",",null"#].map(|axis| axis.parse().unwrap());
        let settings = settings(&axes).unwrap();
        assert_eq!(settings.len(), 6);
        assert_eq!(json!(settings[0]), json!({"top_p": 1, "stop": ["a,b", "c"]}));
        assert_eq!(json!(settings[4]), json!({"top_p": 0.5, "stop": [","]}));
        assert_eq!(json!(settings[5]), json!({"top_p": 0.5, "stop": null}));
    }

    #[test]
    fn a_wrong_name_or_value_is_refused() {
        for axis in ["temprature=1", "temperature", "temperature=hot", "temperature=1,,2"] {
            assert!(axis.parse::<Axis>().is_err(), "{axis}");
        }
    }
}
