//! How a stage describes one of its request fields.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde::Serialize;

use crate::{Order, SettingsError};

/// A request field of the sampler. Its JSON, its flag, its schema and its control all follow from this.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Its name in a request.
    pub name: &'static str,
    /// What it does, in one line.
    pub help: &'static str,
    /// Its type, default and limits.
    pub domain: Domain,
    /// The explorer's control for it, if it has one.
    pub slider: Option<Slider>,
}

/// The values that a parameter takes.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants explain the fields")]
pub enum Domain {
    /// A number within `range`, or else `off`, which is another engine's way to turn the stage off.
    Number { default: f64, range: RangeInclusive<f64>, off: Option<f64> },
    /// A whole number.
    Integer { default: i64, least: i64 },
    /// At most `most` strings, none of them empty.
    Texts { default: &'static [&'static str], most: usize, most_bytes: usize },
    /// A number from `-most` to `most` for each of some tokens.
    Biases { most: f64 },
    /// An [`Order`].
    Order,
}

/// The part of a parameter's range that is worth trying by hand.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[allow(missing_docs, reason = "they are those of HTML's range input")]
pub struct Slider {
    pub min: f64,
    pub max: f64,
    pub step: f64,
}

/// A parameter's value, of the type that its [`Domain`] has.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "they are those of `Domain`")]
pub enum Setting {
    Number(f64),
    Integer(i64),
    Texts(Vec<String>),
    Biases(BTreeMap<TokenName, f64>),
    Order(Order),
}

/// A token as a request names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum TokenName {
    /// By its id.
    Id(u32),
    /// By its exact text. In JSON, a key of digits alone is an id.
    Text(String),
}

impl fmt::Display for TokenName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "{id}"),
            Self::Text(text) => write!(f, "{:?}", pellucid_problem::excerpt(text, 60)),
        }
    }
}

impl Parameter {
    pub(crate) const fn new(name: &'static str, domain: Domain) -> Self {
        Self { name, help: "", domain, slider: None }
    }

    pub(crate) const fn number(name: &'static str, default: f64, range: RangeInclusive<f64>) -> Self {
        Self::new(name, Domain::Number { default, range, off: None })
    }

    pub(crate) const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub(crate) const fn slider(self, min: f64, max: f64, step: f64) -> Self {
        Self { slider: Some(Slider { min, max, step }), ..self }
    }

    /// The value that leaves the model's distribution as it is.
    pub fn default(&self) -> Setting {
        match self.domain {
            Domain::Number { default, .. } => Setting::Number(default),
            Domain::Integer { default, .. } => Setting::Integer(default),
            Domain::Texts { default, .. } => {
                Setting::Texts(default.iter().map(|&text| text.into()).collect())
            }
            Domain::Biases { .. } => Setting::Biases(BTreeMap::new()),
            Domain::Order => Setting::Order(Order::Default),
        }
    }

    pub(crate) fn check(&self, value: &Setting) -> Result<(), SettingsError> {
        let fault = match (&self.domain, value) {
            // `Debug` writes 1e300 with an exponent, where `Display` writes all of its digits.
            (Domain::Number { range, off, .. }, Setting::Number(x)) => (!range.contains(x)
                && *off != Some(*x))
            .then(|| format!("is {x:?}, but must be from {} to {}", range.start(), range.end())),
            (Domain::Integer { least, .. }, Setting::Integer(x)) => {
                (x < least).then(|| format!("is {x}, but must be at least {least}"))
            }
            (Domain::Texts { most, .. }, Setting::Texts(texts)) if texts.len() > *most => {
                Some(format!("has {} strings, but may have at most {most}", texts.len()))
            }
            (Domain::Texts { most_bytes: most, .. }, Setting::Texts(texts)) => {
                let len = texts.iter().map(String::len).find(|len| !(1..=*most).contains(len));
                len.map(|len| format!("has a string of {len} bytes, but each must have from 1 to {most}"))
            }
            (Domain::Biases { most }, Setting::Biases(biases)) => {
                let found = biases.iter().find(|(_, bias)| !(-most..=*most).contains(*bias));
                found.map(|(id, bias)| {
                    format!("is {bias:?} for token {id}, but must be from -{most} to {most}")
                })
            }
            (Domain::Order, Setting::Order(_)) => None,
            _ => Some("has the wrong type".to_owned()),
        };
        fault.map_or(Ok(()), |fault| Err(SettingsError::new(self.name, fault)))
    }
}
