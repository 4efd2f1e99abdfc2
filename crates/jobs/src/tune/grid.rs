//! The settings to try.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use pellucid_engine::{EngineOptions, Error, Field, NamedFile, Request, Result};
use serde_json::{Map, Value, json};

use crate::error::{invalid, refusal};
use crate::job::{as_text, value_of_text};
use crate::{Job, Template};

const MAX_SETTINGS: usize = 1000;
/// The axes that need another model loaded.
const LOAD_AXES: [&str; 3] = ["model", "quantize", "kv"];
/// The axes that change the prompt.
const PROMPT_AXES: [&str; 2] = ["template_file", "system"];

/// A request field, load option or part of the prompt, and its values, as in `temperature=0,0.7,1.2`.
///
/// A comma inside brackets or double quotes belongs to its value, and `null` leaves it as the job has it.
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
        let unknown = || {
            let remedy = "name a request field, or model, quantize, kv, template_file or system";
            refusal(format!("a grid cannot vary \"{name}\""), remedy)
        };
        let own = LOAD_AXES.into_iter().chain(PROMPT_AXES).find(|axis| *axis == name);
        let field = own.or_else(|| Field::named(&name).map(|field| field.name)).ok_or_else(unknown)?;
        let value = |text: &str| {
            let text = match serde_json::from_str(text) {
                Ok(Value::Null) => return Ok(Value::Null),
                Ok(Value::String(quoted)) => quoted,
                _ if text.is_empty() => return Err(invalid("a value is missing between the commas")),
                _ => text.to_owned(),
            };
            match field {
                "quantize" if text == "none" => {}
                "quantize" | "kv" => EngineOptions::default().set(field, &text)?,
                _ if own.is_some() => {}
                _ => {
                    let value = value_of_text(field, &text);
                    return Request::from_json(json!({field: value})).map(|_| value);
                }
            }
            Ok(text.into())
        };
        Ok(Self {
            field,
            values: split(values).into_iter().map(str::trim).map(value).collect::<Result<_>>()?,
        })
    }
}

impl Axis {
    /// If it varies `adapter`: adds each value that is a path or a hub name to `loaded`, and goes by its name from then on.
    pub fn load_adapters(&mut self, loaded: &mut Vec<NamedFile>) {
        for value in self.values.iter_mut().filter(|_| self.field == "adapter") {
            let Some(text) = value.as_str().filter(|&text| text != "none") else { continue };
            let file = NamedFile::parse(text);
            if loaded.iter().all(|known| known.name != text)
                && (file.name != text || Path::new(text).exists())
            {
                *value = file.name.as_str().into();
                loaded.extend(Some(file).filter(|file| !loaded.contains(file)));
            }
        }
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

/// The settings to try. The first is the baseline.
#[derive(Clone, Debug)]
pub struct Grid(pub(super) Vec<Setting>);

/// One combination of the axes' values.
#[derive(Clone, Debug)]
pub(super) struct Setting {
    pub values: Map<String, Value>,
    /// The job, with this setting's template and system message.
    pub job: Job,
}

impl Grid {
    /// Every combination of `axes` on `job`.
    ///
    /// # Errors
    /// If an axis is given twice, there are too many combinations, or a template cannot be read.
    pub fn new(axes: &[Axis], job: &Job) -> Result<Self> {
        let (mut templates, mut all) = (HashMap::new(), Vec::new());
        for values in settings(axes)? {
            let mut job = job.clone();
            if let Some(Value::String(name)) = values.get("template_file") {
                if !templates.contains_key(name) {
                    let text = pellucid_input::text::read_file(name)?.content;
                    templates.insert(name.clone(), Template::from_file_text(Path::new(name), &text)?);
                }
                job.template = Some(templates[name].clone());
            }
            if let Some(Value::String(system)) = values.get("system") {
                job.system = Some(system.clone()).filter(|system| !system.is_empty());
            }
            all.push(Setting { values, job });
        }
        Ok(Self(all))
    }

    /// The job of each setting.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.0.iter().map(|setting| &setting.job)
    }

    /// The settings' indexes by model, and within a model by prompt, each in order of first use.
    pub(super) fn groups(&self) -> Vec<Vec<Vec<usize>>> {
        let by = |axes: &[&str], indexes: Vec<usize>| {
            let key = |index: usize| Vec::from_iter(axes.iter().map(|&axis| self.0[index].values.get(axis)));
            let mut groups: Vec<Vec<usize>> = Vec::new();
            for index in indexes {
                match groups.iter_mut().find(|group| key(group[0]) == key(index)) {
                    Some(group) => group.push(index),
                    None => groups.push(vec![index]),
                }
            }
            groups
        };
        by(&LOAD_AXES, (0..self.0.len()).collect()).into_iter().map(|group| by(&PROMPT_AXES, group)).collect()
    }
}

impl Setting {
    /// The names and values of its load options.
    pub fn load_options(&self) -> Vec<(&str, String)> {
        let given = |axis| Some((axis, as_text(self.values.get(axis).filter(|value| !value.is_null())?)));
        LOAD_AXES.into_iter().filter_map(given).collect()
    }
}

/// Those of a setting's values that are request fields.
pub fn request_fields(values: &Map<String, Value>) -> Map<String, Value> {
    values.clone().into_iter().filter(|(name, _)| Field::named(name).is_some()).collect()
}

/// Every combination, with the last axis changing fastest. No axes give one setting that changes nothing.
fn settings(axes: &[Axis]) -> Result<Vec<Map<String, Value>>> {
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
        for axis in ["temprature=1", "quantize=q3", "temperature", "temperature=hot", "temperature=1,,2"] {
            assert!(axis.parse::<Axis>().is_err(), "{axis}");
        }
    }
}
