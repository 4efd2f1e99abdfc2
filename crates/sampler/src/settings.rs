//! The values of the stages' parameters.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::stages::{Role, STAGES};
use crate::{Order, Parameter, Setting, SettingsError, TokenName, Vocabulary, order};

/// Below this a temperature is greedy, which is the limit that dividing by it tends to before it overflows.
const GREEDY_BELOW: f64 = 1e-5;

/// A reply's `settings` always list these, in this order. Any other parameter follows them, and only when it
/// differs from its default, so that adding a stage changes no reply.
const ALWAYS_LISTED: &str = "temperature top_k top_p min_p typical_p top_n_sigma xtc_probability xtc_threshold \
    dry_multiplier dry_base dry_allowed_length dry_penalty_last_n dry_sequence_breakers repetition_penalty \
    presence_penalty frequency_penalty logit_bias sampler_order";

fn listed_at(parameter: &Parameter) -> Option<usize> {
    ALWAYS_LISTED.split(' ').position(|name| name == parameter.name)
}

/// Every request field of the sampler, in the order in which they are listed.
pub fn parameters() -> &'static [&'static Parameter] {
    static ALL: LazyLock<Vec<&Parameter>> = LazyLock::new(|| {
        let mut all: Vec<_> =
            STAGES.iter().flat_map(|stage| stage.parameters).chain([&order::ORDER]).collect();
        all.sort_by_key(|parameter| listed_at(parameter).unwrap_or(usize::MAX));
        all
    });
    &ALL
}

/// The value in force for each of the [`parameters`]. The default draws from the model's own distribution.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings(BTreeMap<&'static str, Setting>);

impl Default for Settings {
    fn default() -> Self {
        Self(parameters().iter().map(|parameter| (parameter.name, parameter.default())).collect())
    }
}

macro_rules! getters {
    ($($method:ident: $variant:ident -> $type:ty;)*) => {$(
        /// A parameter's value.
        ///
        /// # Panics
        /// If there is no such parameter of this type.
        pub fn $method(&self, name: &str) -> &$type {
            let Setting::$variant(value) = &self.0[name] else { panic!("`{name}` has another type") };
            value
        }
    )*};
}

impl Settings {
    getters! {
        number: Number -> f64;
        integer: Integer -> i64;
        texts: Texts -> [String];
        biases: Biases -> BTreeMap<TokenName, f64>;
        order: Order -> Order;
    }

    /// Changes a parameter's value.
    pub fn set(&mut self, name: &'static str, value: Setting) {
        self.0.insert(name, value);
    }

    /// The fields that a reply reports, in order.
    pub fn listed(&self) -> impl Iterator<Item = (&'static str, &Setting)> {
        let listed = |it: &&&Parameter| listed_at(it).is_some() || self.0[it.name] != it.default();
        parameters().iter().filter(listed).map(|parameter| (parameter.name, &self.0[parameter.name]))
    }

    /// Whether the likeliest token is taken without a draw.
    pub fn is_greedy(&self) -> bool {
        *self.number("temperature") < GREEDY_BELOW
    }

    /// Whether any filter removes unlikely tokens.
    pub fn cuts_tail(&self) -> bool {
        let no_tokens = Vocabulary::new([""; 0]);
        STAGES.iter().any(|stage| stage.role == Role::CutsTail && (stage.build)(self, &no_tokens).is_some())
    }

    /// Checks each value's range. [`Sampler::new`](crate::Sampler::new) does too, and also checks what depends
    /// on the vocabulary and the custom stages.
    ///
    /// # Errors
    /// Names the first field that is out of range.
    pub fn check(&self) -> Result<(), SettingsError> {
        parameters().iter().try_for_each(|parameter| parameter.check(&self.0[parameter.name]))
    }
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
        let values: &[_] = match self {
            Self::Extract => &[
                ("temperature", 0.0),
                ("repetition_penalty", 1.0),
                ("presence_penalty", 0.0),
                ("frequency_penalty", 0.0),
                ("dry_multiplier", 0.0),
            ],
            Self::Code => &[("temperature", 0.2), ("top_p", 0.95)],
            Self::Chat => &[("temperature", 0.7), ("top_p", 0.95)],
            Self::Creative => &[("temperature", 1.1), ("top_p", 0.95)],
        };
        values.iter().for_each(|&(name, value)| settings.set(name, Setting::Number(value)));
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
