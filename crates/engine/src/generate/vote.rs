//! The commonest answer among a reply's choices.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::{Value, json};

use crate::{Choice, Error, FinishReason, Result, Settings, StopCause, Vote};

/// How a choice's answer is read.
#[derive(Clone)]
pub(crate) struct Ballot {
    pattern: Option<Regex>,
    is_json: bool,
}

impl Ballot {
    pub fn new(settings: &Settings) -> Result<Option<Self>> {
        let pattern = settings.vote_regex.as_deref().map(Regex::new).transpose();
        let pattern = pattern.map_err(|error| Error::invalid("vote_regex", error.to_string()))?;
        Ok(settings.vote.then(|| Self { is_json: settings.requires_json() && pattern.is_none(), pattern }))
    }

    /// Equal answers are counted under their first spelling, and a tie goes to the one that came first.
    pub(super) fn count(&self, choices: &[Choice]) -> Vote {
        let mut places = BTreeMap::new();
        let mut counts: Vec<(String, usize)> = Vec::new();
        for answer in choices.iter().filter_map(|choice| self.answer(choice)) {
            let place = *places.entry(self.meaning(&answer)).or_insert(counts.len());
            if place == counts.len() {
                counts.push((answer, 0));
            }
            counts[place].1 += 1;
        }
        let most = counts.iter().map(|&(_, count)| count).max().unwrap_or(0);
        let mut leaders = counts.iter().filter(|&&(_, count)| count == most);
        Vote {
            answer: leaders.next().map(|(answer, _)| answer.clone()),
            tied: leaders.next().is_some(),
            share: most as f64 / choices.len() as f64,
            counts: counts.into_iter().collect(),
        }
    }

    fn answer(&self, choice: &Choice) -> Option<String> {
        let is_whole = matches!(choice.finish_reason, FinishReason::Stop | FinishReason::ToolCalls);
        if !is_whole || choice.stop_cause == StopCause::Loop {
            return None;
        }
        let calls = choice.tool_calls.iter().map(|call| {
            let arguments = serde_json::from_str(&call.arguments).unwrap_or(Value::Null);
            json!({"name": call.name, "arguments": arguments})
        });
        let text =
            if choice.tool_calls.is_empty() { &choice.text } else { &Value::from_iter(calls).to_string() };
        let Some(pattern) = &self.pattern else { return Some(text.trim().to_owned()) };
        let groups = pattern.captures(text)?;
        let picked = groups.iter().skip(1).flatten().next().or(groups.get(0))?;
        Some(picked.as_str().trim().to_owned())
    }

    /// A text that is equal for answers that mean the same.
    fn meaning(&self, answer: &str) -> String {
        match serde_json::from_str::<Value>(answer) {
            Ok(mut value) if self.is_json || value.is_object() || value.is_array() => {
                value.sort_all_objects();
                plain_numbers(value).to_string()
            }
            _ => answer.to_lowercase(),
        }
    }
}

/// With `1.0` as `1`.
fn plain_numbers(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, plain_numbers(value))).collect(),
        Value::Array(items) => items.into_iter().map(plain_numbers).collect(),
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float == (float as i64) as f64 => (float as i64).into(),
            _ => number.into(),
        },
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vote(pattern: Option<&str>, texts: &[&str]) -> Vote {
        let choice = |text: &&str| Choice {
            text: (*text).to_owned(),
            finish_reason: if text.ends_with('…') { FinishReason::Length } else { FinishReason::Stop },
            ..Choice::default()
        };
        let ballot = Ballot { pattern: pattern.map(|pattern| Regex::new(pattern).unwrap()), is_json: false };
        ballot.count(&texts.iter().map(choice).collect::<Vec<_>>())
    }

    #[test]
    fn case_and_spaces_are_ignored_and_a_cut_choice_casts_no_vote() {
        let vote = vote(None, &["Lyon", " Paris\n", "PARIS", "Lyon…"]);
        assert_eq!((vote.answer.as_deref(), vote.share, vote.tied), (Some("Paris"), 0.5, false));
        assert_eq!(vote.counts, BTreeMap::from([("Lyon".into(), 1), ("Paris".into(), 2)]));
    }

    #[test]
    fn json_is_compared_as_values() {
        assert_eq!(vote(None, &[r#"{"a": 1, "b": 2.0}"#, r#"{"b":2,"a":1}"#]).share, 1.0);
    }

    #[test]
    fn a_regex_picks_out_its_first_group_and_a_tie_says_so() {
        let vote = vote(Some(r"is (\d+)"), &["it is 4", "so 2 + 2 is 5.", "no idea"]);
        assert_eq!((vote.answer.as_deref(), vote.tied, vote.counts.len()), (Some("4"), true, 2));
    }
}
