//! Which stages run, and in what order.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::stages::{Role, Rule, STAGES};
use crate::{CustomStage, Domain, Parameter, Settings, SettingsError, Vocabulary};

pub(crate) static ORDER: Parameter = Parameter::new("sampler_order", Domain::Order)
    .help("The stages in order, or one of `default`, `transformers` and `llama.cpp`.");

const RENORMALIZE: &str = "renormalize";
/// The end of llama.cpp's order. Any other stage runs before these.
const LLAMA_CPP: [&str; 7] = ["top_n_sigma", "top_k", "typical_p", "top_p", "min_p", "xtc", "temperature"];
const MAX_STAGES: usize = 64;

/// The order of the stages. In JSON it is a name or a list of names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Temperature, then the filters, with nothing renormalized between them.
    #[default]
    Default,
    /// Temperature, then the filters, renormalizing after each.
    Transformers,
    /// The filters, renormalizing after each, and temperature last.
    LlamaCpp,
    /// These stages. Every active one must be among them.
    List(Vec<String>),
}

impl Order {
    fn named(name: &str) -> Option<Self> {
        [Self::Default, Self::Transformers, Self::LlamaCpp]
            .into_iter()
            .find(|order| order.to_string() == name)
    }

    fn names<'a>(&'a self, custom: &'a [CustomStage]) -> Vec<&'a str> {
        if let Self::List(names) = self {
            return names.iter().map(String::as_str).collect();
        }
        let (opening, rest) =
            STAGES.split_at(STAGES.iter().take_while(|it| it.role == Role::Adjusts).count());
        let opening = opening.iter().map(|stage| stage.name).chain(custom.iter().map(CustomStage::name));
        let mut names: Vec<_> = opening.chain(rest.iter().map(|stage| stage.name)).collect();
        if *self == Self::LlamaCpp {
            names.sort_by_key(|name| LLAMA_CPP.iter().position(|listed| listed == name));
        }
        names
    }
}

/// The built-in names that a `sampler_order` list may hold.
fn builtin_names<'a>() -> impl Iterator<Item = &'a str> {
    STAGES.iter().map(|stage| stage.name).chain([RENORMALIZE])
}

/// One place in a sampler's line.
#[derive(Clone)]
pub(crate) struct Entry {
    /// `None` for a renormalization that the order implies, which the step record leaves out.
    pub name: Option<Arc<str>>,
    pub rule: Rule,
}

/// The active stages, in the order that the settings ask for.
pub(crate) fn line_up(
    settings: &Settings,
    vocabulary: &Vocabulary,
    custom: &[CustomStage],
) -> Result<Vec<Entry>, SettingsError> {
    check_custom(custom)?;
    let order = settings.order(ORDER.name);
    let mut active: Vec<_> =
        STAGES.iter().filter_map(|stage| Some((stage.name, (stage.build)(settings, vocabulary)?))).collect();
    active.extend(custom.iter().map(|stage| (stage.name(), stage.rule())));
    let names = order.names(custom);
    if matches!(order, Order::List(_)) {
        check_list(&names, custom, active.iter().map(|&(name, _)| name))?;
    }
    // Makes the candidates' probabilities sum to 1 again. Of the built-in stages only top-p can tell: the others
    // look at ranks or ratios, or renormalize for themselves.
    let renormalize: Rule = Arc::new(|candidates, _| {
        candidates.mass = 1.0;
        Ok(())
    });
    active.push((RENORMALIZE, Arc::clone(&renormalize)));

    let renormalize_each = matches!(order, Order::Transformers | Order::LlamaCpp);
    // The softmax is taken before the first filter: what was removed earlier does not count against top-p.
    let filters = || STAGES.iter().filter(|stage| matches!(stage.role, Role::CutsTail | Role::CutsHead));
    let softmax_at = names.iter().position(|&name| filters().any(|stage| stage.name == name));
    let mut entries = Vec::new();
    for (place, &name) in names.iter().enumerate() {
        let rule = active.iter().find(|&&(active, _)| active == name).map(|(_, rule)| rule.clone());
        if Some(place) == softmax_at || (renormalize_each && rule.is_some()) {
            entries.push(Entry { name: None, rule: Arc::clone(&renormalize) });
        }
        entries.extend(rule.map(|rule| Entry { name: Some(name.into()), rule }));
    }
    Ok(entries)
}

fn check_custom(custom: &[CustomStage]) -> Result<(), SettingsError> {
    let refuse = |problem| Err(SettingsError::new("stages", problem));
    if custom.len() > MAX_STAGES {
        return refuse(format!("has {} stages, but may have at most {MAX_STAGES}", custom.len()));
    }
    let mut taken = BTreeSet::from_iter(builtin_names());
    match custom.iter().map(CustomStage::name).find(|name| name.is_empty() || !taken.insert(name)) {
        Some(name) => {
            refuse(format!("has a stage named {name:?}, but each needs a name that no other stage has"))
        }
        None => Ok(()),
    }
}

fn check_list<'a>(
    names: &[&str],
    custom: &[CustomStage],
    mut active: impl Iterator<Item = &'a str>,
) -> Result<(), SettingsError> {
    let refuse = |problem| Err(SettingsError::new("sampler_order", problem));
    if names.len() > 2 * MAX_STAGES {
        return refuse(format!("has {} names, but may have at most {}", names.len(), 2 * MAX_STAGES));
    }
    let known: Vec<_> = builtin_names().chain(custom.iter().map(CustomStage::name)).collect();
    for (place, name) in names.iter().enumerate() {
        if !known.contains(name) {
            let known = known.join(", ");
            return refuse(format!(
                "names {name:?}, which is not a stage; list some of {known}, \
                 or give \"default\", \"transformers\" or \"llama.cpp\" alone"
            ));
        }
        if *name != RENORMALIZE && names[..place].contains(name) {
            return refuse(format!("names {name:?} twice, but only {RENORMALIZE:?} may repeat"));
        }
    }
    match active.find(|name| !names.contains(name)) {
        Some(name) => {
            refuse(format!("leaves out {name:?}, which is active; add it to the list, or turn it off"))
        }
        None => Ok(()),
    }
}

/// A list that is only the name of an order is that order, since a repeated flag always gives a list.
impl From<Vec<String>> for Order {
    fn from(names: Vec<String>) -> Self {
        match names.as_slice() {
            [name] => Self::named(name),
            _ => None,
        }
        .unwrap_or(Self::List(names))
    }
}

/// Reads an order's name, or stage names between commas. The names are checked when a sampler is built.
impl FromStr for Order {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>().into())
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Transformers => f.write_str("transformers"),
            Self::LlamaCpp => f.write_str("llama.cpp"),
            Self::List(names) => f.write_str(&names.join(",")),
        }
    }
}

impl Serialize for Order {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::List(names) => names.serialize(serializer),
            named => serializer.collect_str(named),
        }
    }
}

impl<'de> Deserialize<'de> for Order {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "it must be the name of an order, or a list of stage names")]
        enum Spelling {
            Text(String),
            Names(Vec<String>),
        }

        match Spelling::deserialize(deserializer)? {
            Spelling::Text(text) => text.parse().map_err(serde::de::Error::custom),
            Spelling::Names(names) => Ok(names.into()),
        }
    }
}
