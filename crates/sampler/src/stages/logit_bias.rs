use std::collections::{BTreeMap, HashMap};

use super::{Builtin, Role, rule_if};
use crate::{Candidates, Domain, Parameter, Settings, SettingsError, TokenName, Vocabulary};

pub(super) const STAGE: Builtin = Builtin {
    name: "logit_bias",
    role: Role::Adjusts,
    parameters: &[Parameter::new("logit_bias", Domain::Biases { most: 100.0 })
        .help("Numbers from -100 to 100 to add to logits, by token id or by the text of one token.")],
    build: |settings, vocabulary| {
        let biases = biases_by_id(settings, vocabulary).ok()?;
        rule_if(!biases.is_empty(), move |candidates, _| logit_bias(candidates, &biases))
    },
};

/// Adds a number to the logits of some tokens.
///
/// Even -100 only makes a token unlikely: it is still chosen when a constraint allows no other.
fn logit_bias(candidates: &mut Candidates, biases: &[(u32, f32)]) {
    for &(id, bias) in biases {
        candidates.nudge(id, |logit| logit + bias);
    }
}

/// A text names every token that spells it, since some vocabularies have a character both whole and as a byte.
pub(crate) fn biases_by_id(
    settings: &Settings,
    vocabulary: &Vocabulary,
) -> Result<Vec<(u32, f32)>, SettingsError> {
    let (biases, size) = (settings.biases("logit_bias"), vocabulary.size() as u32);
    let refuse = |fault: String| Err(SettingsError::new("logit_bias", fault));
    let mut spellings: HashMap<&[u8], Vec<u32>> = HashMap::new();
    for name in biases.keys() {
        if let TokenName::Text(text) = name {
            spellings.insert(text.as_bytes(), Vec::new());
        }
    }
    if !spellings.is_empty() {
        for id in 0..size {
            if let Some(ids) = spellings.get_mut(vocabulary.bytes(id)) {
                ids.push(id);
            }
        }
    }
    let mut by_id = BTreeMap::new();
    for (name, &bias) in biases {
        let ids = match name {
            TokenName::Id(id) if *id < size => std::slice::from_ref(id),
            TokenName::Id(id) => {
                return refuse(format!("names token {id}, but this vocabulary's ids are below {size}"));
            }
            TokenName::Text(text) => &spellings[text.as_bytes()],
        };
        if ids.is_empty() {
            return refuse(format!(
                "has the key {name}, which is not one token of this model\n  \
                 a word in mid-sentence starts with a space; to keep longer text out, use `ban`"
            ));
        }
        if let Some(id) = ids.iter().find(|&&id| by_id.insert(id, bias as f32).is_some()) {
            return refuse(format!("names token {id} twice: by its id, and as {name}"));
        }
    }
    Ok(by_id.into_iter().collect())
}
