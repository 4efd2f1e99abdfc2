//! The correction that is applied to labels' log-probabilities.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Settings;
use super::json::refusal;
use super::value::{FieldValue, Parsed, shown, take};
use crate::error::Result;
use crate::reply::{Warning, WarningCode};

/// Corrects a model that is too sure, or that leans to some labels whatever it is asked.
///
/// A label's log-probability is divided by `temperature`, and then gets its `bias`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LabelCalibration {
    /// From 0.01 to 100. Above 1 it evens the shares out.
    pub temperature: f64,
    /// From -100 to 100, by label. A label that is not listed has 0.
    pub bias: BTreeMap<String, f64>,
}

impl LabelCalibration {
    /// The most labels that a request may have.
    pub const MAX_LABELS: usize = 1000;
    /// The least and the most that `temperature` may be.
    pub const TEMPERATURES: [f64; 2] = [0.01, 100.0];
    /// The largest size of a bias.
    pub const MAX_BIAS: f64 = 100.0;

    /// A correction with this temperature and these biases.
    pub fn new(temperature: f64, bias: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Self {
        Self { temperature, bias: bias.into_iter().map(|(label, bias)| (label.into(), bias)).collect() }
    }

    /// A label's corrected log-probability, up to a constant that all labels share.
    pub fn apply(&self, label: &str, logprob: f64) -> f64 {
        logprob / self.temperature + self.bias.get(label).unwrap_or(&0.0)
    }

    fn fault(&self) -> Option<String> {
        let ([least, most], temperature, limit) = (Self::TEMPERATURES, self.temperature, Self::MAX_BIAS);
        if !(least..=most).contains(&temperature) {
            return Some(format!(
                "has the temperature {temperature:?}, but it must be from {least} to {most}"
            ));
        }
        let (label, bias) = self.bias.iter().find(|(_, bias)| !(-limit..=limit).contains(*bias))?;
        Some(format!(
            "has the bias {bias:?} for {}, but it must be from -{limit} to {limit}",
            shown(&json!(label))
        ))
    }
}

impl FieldValue for LabelCalibration {
    fn parse(value: Value) -> Parsed<Self> {
        const SHAPE: &str = r#"{"temperature": 1.5, "bias": {"yes": -0.4}}"#;
        let mut object = Map::parse(value)?;
        let temperature = take(&mut object, "temperature")?.unwrap_or(1.0);
        let bias: Map<_, _> = take(&mut object, "bias")?.unwrap_or_default();
        if let Some(key) = object.keys().next() {
            return Err(format!("has the unknown key {}\n  write {SHAPE}", shown(&json!(key))));
        }
        let number = |(label, bias): (String, Value)| match f64::parse(bias) {
            Ok(bias) => Ok((label, bias)),
            Err(fault) => Err(format!("has a bias for {} that {fault}", shown(&json!(label)))),
        };
        Ok(Self { temperature, bias: bias.into_iter().map(number).collect::<Parsed<_>>()? })
    }

    fn to_json(&self) -> Value {
        json!({"temperature": self.temperature, "bias": self.bias})
    }
}

impl Settings {
    pub(super) fn check_labels(&self) -> Result<()> {
        let Some(labels) = &self.labels else {
            return match self.label_calibration {
                Some(_) => {
                    Err(refusal("label_calibration", "corrects the shares of `labels`, but there are none"))
                }
                None => Ok(()),
            };
        };
        if !(1..=LabelCalibration::MAX_LABELS).contains(&labels.len()) {
            return Err(refusal("labels", &format!("has {} items, but must have 1 to 1,000", labels.len())));
        }
        if let Some(fault) = self.label_calibration.as_ref().and_then(LabelCalibration::fault) {
            return Err(refusal("label_calibration", &fault));
        }
        let shapes_tokens = [
            ("start_token_ids", !self.start_token_ids.is_empty()),
            ("token_healing", self.token_healing),
            ("min_tokens", self.min_tokens > 0),
            ("ignore_eos", self.ignore_eos),
        ];
        match shapes_tokens.into_iter().find(|&(_, set)| set) {
            Some((param, _)) => Err(refusal(
                param,
                "cannot be used with `labels`, which are scored whole\n  leave it out, or use `choice`",
            )),
            None => Ok(()),
        }
    }

    /// Not an error, because the rows of a job may each have only some of the labels that were calibrated.
    pub(super) fn unused_bias(&self) -> Option<Warning> {
        let (labels, calibration) = (self.labels.as_ref()?, self.label_calibration.as_ref()?);
        let unused = calibration.bias.keys().find(|label| !labels.contains(label))?;
        let message =
            format!("`label_calibration` has a bias for {}, which is not a label", shown(&json!(unused)));
        Some(Warning::new(WarningCode::UnknownField, message))
    }
}
