use std::collections::BTreeMap;

use pellucid_sampler::{Domain, Setting, Settings, TokenName, parameters};
use serde_json::{Value, from_value};

/// The default settings, but for the members of a JSON object.
pub fn settings_of(fields: &Value) -> Settings {
    let mut settings = Settings::default();
    for (name, value) in fields.as_object().unwrap().clone() {
        let parameter = parameters().iter().find(|parameter| parameter.name == name).unwrap();
        let value = match parameter.domain {
            Domain::Number { .. } => from_value(value).map(Setting::Number),
            Domain::Integer { .. } => from_value(value).map(Setting::Integer),
            Domain::Texts { .. } => from_value(value).map(Setting::Texts),
            Domain::Biases { .. } => from_value::<BTreeMap<String, f64>>(value).map(|biases| {
                let name = |key: String| key.parse().map_or(TokenName::Text(key), TokenName::Id);
                Setting::Biases(biases.into_iter().map(|(key, bias)| (name(key), bias)).collect())
            }),
            Domain::Order => from_value(value).map(Setting::Order),
        };
        settings.set(parameter.name, value.unwrap());
    }
    settings
}
