//! The sampler's request fields, their defaults and their ranges.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Order, SettingsError};

/// Below this a temperature is greedy, which is the limit that dividing by it tends to before it overflows.
const GREEDY_BELOW: f64 = 1e-5;
const MAX_BREAKERS: usize = 64;
pub(crate) const MAX_BREAKER_BYTES: usize = 40;

/// Every sampler field, with the value in force. The default draws from the model's own distribution.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Divides the logits. 0 is greedy.
    pub temperature: f64,
    /// Keeps the k likeliest. 0 and -1 are off.
    pub top_k: i64,
    /// Keeps the smallest set of likeliest tokens that reaches p. 1 is off.
    pub top_p: f64,
    /// Keeps tokens at least p times as likely as the likeliest. 0 is off.
    pub min_p: f64,
    /// Keeps the tokens whose surprise is nearest the entropy, until they pass p. 1 is off.
    pub typical_p: f64,
    /// Keeps logits within n standard deviations of the highest. 0 and -1 are off.
    pub top_n_sigma: f64,
    /// The chance that XTC acts at a position. 0 is off.
    pub xtc_probability: f64,
    /// XTC removes the tokens at or above this probability, but for the least likely of them.
    pub xtc_threshold: f64,
    /// DRY's penalty for extending a repeat of `dry_allowed_length` tokens. 0 is off.
    pub dry_multiplier: f64,
    /// What each further token of the repeat multiplies that penalty by.
    pub dry_base: f64,
    /// The longest repeat that DRY lets the model write freely.
    pub dry_allowed_length: i64,
    /// How many of the latest tokens DRY searches. 0 is off, and -1 is all.
    pub dry_penalty_last_n: i64,
    /// Strings that a repeat does not reach across.
    pub dry_sequence_breakers: Vec<String>,
    /// Divides the positive logits, and multiplies the negative, of tokens in the prompt or output. 1 is off.
    pub repetition_penalty: f64,
    /// Subtracted from the logit of each token in the output.
    pub presence_penalty: f64,
    /// Subtracted from a token's logit for each time that it is in the output.
    pub frequency_penalty: f64,
    /// Added to the logits of these ids.
    pub logit_bias: BTreeMap<u32, f64>,
    /// The order of the stages.
    pub sampler_order: Order,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            temperature: 1.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            typical_p: 1.0,
            top_n_sigma: 0.0,
            xtc_probability: 0.0,
            xtc_threshold: 0.1,
            dry_multiplier: 0.0,
            dry_base: 1.75,
            dry_allowed_length: 2,
            dry_penalty_last_n: 64,
            dry_sequence_breakers: ["\n", ":", "\"", "*"].map(String::from).into(),
            repetition_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            logit_bias: BTreeMap::new(),
            sampler_order: Order::Default,
        }
    }
}

impl Settings {
    /// Whether the likeliest token is taken without a draw.
    pub fn is_greedy(&self) -> bool {
        self.temperature < GREEDY_BELOW
    }

    /// Whether any filter removes unlikely tokens. XTC does not: it removes likely ones.
    pub fn cuts_tail(&self) -> bool {
        self.top_k > 0
            || self.top_p < 1.0
            || self.min_p > 0.0
            || self.typical_p < 1.0
            || self.top_n_sigma > 0.0
    }

    /// Checks each value's range. [`Sampler::new`](crate::Sampler::new) does too, and also checks what depends
    /// on the vocabulary and the custom stages.
    ///
    /// # Errors
    /// Names the first field that is out of range.
    pub fn check(&self) -> Result<(), SettingsError> {
        within("temperature", self.temperature, 0.0..=100.0)?;
        at_least("top_k", self.top_k, -1)?;
        within("top_p", self.top_p, 0.0..=1.0)?;
        within("min_p", self.min_p, 0.0..=1.0)?;
        within("typical_p", self.typical_p, 0.0..=1.0)?;
        if self.top_n_sigma != -1.0 {
            within("top_n_sigma", self.top_n_sigma, 0.0..=100.0)?;
        }
        within("xtc_probability", self.xtc_probability, 0.0..=1.0)?;
        within("xtc_threshold", self.xtc_threshold, 0.0..=1.0)?;
        within("dry_multiplier", self.dry_multiplier, 0.0..=100.0)?;
        within("dry_base", self.dry_base, 1.0..=100.0)?;
        at_least("dry_allowed_length", self.dry_allowed_length, 0)?;
        at_least("dry_penalty_last_n", self.dry_penalty_last_n, -1)?;
        check_breakers(&self.dry_sequence_breakers)?;
        within("repetition_penalty", self.repetition_penalty, 0.01..=100.0)?;
        within("presence_penalty", self.presence_penalty, -2.0..=2.0)?;
        within("frequency_penalty", self.frequency_penalty, -2.0..=2.0)?;
        match self.logit_bias.iter().find(|(_, bias)| !(-100.0..=100.0).contains(*bias)) {
            Some((id, bias)) => {
                let problem = format!("is {bias:?} for token {id}, but must be from -100 to 100");
                Err(SettingsError::new("logit_bias", problem))
            }
            None => Ok(()),
        }
    }
}

fn within(field: &'static str, value: f64, range: RangeInclusive<f64>) -> Result<(), SettingsError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    // `Debug` writes 1e300 with an exponent, where `Display` writes all of its digits.
    Err(SettingsError::new(field, format!("is {value:?}, but must be from {low} to {high}")))
}

fn at_least(field: &'static str, value: i64, low: i64) -> Result<(), SettingsError> {
    if value >= low {
        return Ok(());
    }
    Err(SettingsError::new(field, format!("is {value}, but must be at least {low}")))
}

fn check_breakers(breakers: &[String]) -> Result<(), SettingsError> {
    let problem = if breakers.len() > MAX_BREAKERS {
        format!("has {} strings, but may have at most {MAX_BREAKERS}", breakers.len())
    } else if let Some(len) =
        breakers.iter().map(String::len).find(|len| !(1..=MAX_BREAKER_BYTES).contains(len))
    {
        format!("has a string of {len} bytes, but each must have from 1 to {MAX_BREAKER_BYTES}")
    } else {
        return Ok(());
    };
    Err(SettingsError::new("dry_sequence_breakers", problem))
}

/// Settings for a kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preset {
    /// Greedy, with no penalties, so that copied text stays as it is.
    Extract,
    /// Temperature 0.2, top-p 0.95.
    Code,
    /// Temperature 0.7, top-p 0.95.
    Chat,
    /// Temperature 1.1, top-p 0.95.
    Creative,
}

impl Preset {
    /// Every preset, from the coldest to the warmest.
    pub const ALL: [Self; 4] = [Self::Extract, Self::Code, Self::Chat, Self::Creative];

    /// What a request calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Extract => "extract",
            Self::Code => "code",
            Self::Chat => "chat",
            Self::Creative => "creative",
        }
    }

    /// Sets the preset's own fields and leaves the others: apply it after the model's defaults and before
    /// the request's fields.
    pub fn apply(self, settings: &mut Settings) {
        match self {
            Self::Extract => {
                settings.temperature = 0.0;
                settings.repetition_penalty = 1.0;
                (settings.presence_penalty, settings.frequency_penalty, settings.dry_multiplier) =
                    (0.0, 0.0, 0.0);
            }
            Self::Code => (settings.temperature, settings.top_p) = (0.2, 0.95),
            Self::Chat => (settings.temperature, settings.top_p) = (0.7, 0.95),
            Self::Creative => (settings.temperature, settings.top_p) = (1.1, 0.95),
        }
    }
}

impl FromStr for Preset {
    type Err = SettingsError;

    fn from_str(name: &str) -> Result<Self, SettingsError> {
        Self::ALL.into_iter().find(|preset| preset.name() == name).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            SettingsError::new("preset", format!("is {name:?}, but must be one of {known}"))
        })
    }
}
