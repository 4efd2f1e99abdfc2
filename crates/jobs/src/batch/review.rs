//! Which rows a person should look at. It reads only the reply, so new thresholds need no generating.

use std::str::FromStr;

use pellucid_engine::{Choice, Confidence, Error, Result, StopCause, Vote, WarningCode};
use pellucid_problem::listed;
use serde_json::Value;

use super::fields;
use super::row::{Reason, Verdict, is_within};
use crate::Job;
use crate::error::invalid;

/// The thresholds. A row that was cut, looped, reached a dead end or tied its vote needs none.
#[derive(Clone, Debug, Default)]
pub struct Review {
    /// Of confidence. For each value, the threshold with the longest pointer that covers it decides, and of
    /// two such the higher.
    pub below: Vec<Threshold>,
    /// Of the vote's share.
    pub vote_below: Option<f64>,
}

/// `0.6` for a whole reply, or `/amount=0.8` for one JSON value and all that is inside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Threshold {
    pointer: String,
    value: f64,
}

impl FromStr for Threshold {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (pointer, value) = text.rsplit_once('=').unwrap_or(("", text));
        let value = value.trim().parse().ok().filter(|value| (0.0..=1.0).contains(value));
        match value {
            Some(value) if pointer.is_empty() || pointer.starts_with('/') => {
                Ok(Self { pointer: pointer.to_owned(), value })
            }
            _ => {
                Err(invalid("a threshold is a number from 0 to 1, such as 0.6, or /amount=0.8 for one field"))
            }
        }
    }
}

impl Review {
    /// Refuses a threshold for a field that the job's schema lacks, since it would pass every row.
    ///
    /// # Errors
    /// Naming the field, and those that there are.
    pub fn check(&self, job: &Job) -> Result<()> {
        let format = job.defaults.field("response_format").unwrap_or_default();
        for Threshold { pointer, .. } in &self.below {
            if let Some(known) = fields::instead_of(pointer, &format["json_schema"]["schema"]) {
                let has =
                    if known.is_empty() { "nothing there".into() } else { format!("only {}", listed(known)) };
                return Err(invalid(format!(
                    "there is a threshold for `{pointer}`, but the schema has {has}"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn reasons(&self, verdict: &Verdict<'_>) -> Vec<Reason> {
        let Verdict { reply, choice, .. } = verdict;
        let reason = |code, message: &str| Reason { code, field: None, message: message.to_owned() };
        let mut reasons = Vec::new();
        match choice.stop_cause {
            StopCause::DeadEnd => reasons.push(reason("dead_end", "the bans left no token to choose")),
            StopCause::Loop => {}
            _ if choice.closed_early => {
                reasons.push(reason("closed_early", "the JSON was closed early to fit its tokens"))
            }
            StopCause::MaxTokens => reasons.push(reason("cut", "the reply was cut at max_tokens")),
            StopCause::ContextFull => {
                reasons.push(reason("cut", "the reply was cut when the context filled"))
            }
            _ => {}
        }
        if choice.stop_cause == StopCause::Loop
            || reply.warnings.iter().any(|warning| warning.code == WarningCode::Loop)
        {
            reasons.push(reason("loop", "the reply fell into a cycle"));
        }
        if self.vote_below.is_some() && reply.vote.is_none() {
            reasons.push(reason("no_vote", "there is a threshold for the vote, but the row took none"));
        }
        reasons.extend(
            reply
                .vote
                .iter()
                .flat_map(|vote| self.of_vote(vote))
                .map(|(code, message)| reason(code, &message)),
        );
        reasons.extend(choice.confidence.iter().flat_map(|confidence| self.of_confidence(confidence)));
        reasons.extend(self.of_missing_fields(choice));
        reasons
    }

    fn of_vote(&self, vote: &Vote) -> impl Iterator<Item = (&'static str, String)> {
        let none =
            vote.answer.is_none().then(|| ("no_vote", "no choice gave an answer to vote for".to_owned()));
        let tied = vote.tied.then(|| ("vote_tied", "another answer has as many votes".to_owned()));
        let low = self.vote_below.filter(|&least| vote.share < least);
        let low = low.map(|least| {
            ("low_vote_share", format!("the answer has {:.3} of the votes, under {least}", vote.share))
        });
        [none, tied, low].into_iter().flatten()
    }

    /// A value that is not there has no confidence, and must not pass for a sure one.
    fn of_missing_fields(&self, choice: &Choice) -> Vec<Reason> {
        let document: Value = serde_json::from_str(&choice.text).unwrap_or_default();
        let scored = choice.confidence.iter().flat_map(|confidence| confidence.fields.keys());
        let is_missing = |threshold: &&Threshold| {
            threshold.value > 0.0
                && document.pointer(&threshold.pointer).is_none()
                && !scored.clone().any(|field| is_within(field, &threshold.pointer))
        };
        let reason = |Threshold { pointer, .. }: &Threshold| Reason {
            code: "missing_field",
            field: Some(pointer.clone()),
            message: format!("there is a threshold for {pointer}, but the reply has no such value"),
        };
        self.below.iter().filter(is_missing).map(reason).collect()
    }

    fn of_confidence(&self, confidence: &Confidence) -> Vec<Reason> {
        let doubt = |field: &str, value: f64, runner_up: Option<&String>| {
            let covering = self.below.iter().filter(|threshold| is_within(field, &threshold.pointer));
            let strictest = |a: &&Threshold, b: &&Threshold| {
                a.pointer.len().cmp(&b.pointer.len()).then(a.value.total_cmp(&b.value))
            };
            let least = covering.max_by(strictest)?.value;
            (value < least).then(|| {
                let subject = if field.is_empty() { "the reply" } else { field };
                let other =
                    runner_up.map(|token| format!("; the runner-up was {token:?}")).unwrap_or_default();
                // Rounded down, so that it never reads as equal to the threshold.
                let message = format!(
                    "{subject} has confidence {:.3}, under {least}{other}",
                    (value * 1e3).floor() / 1e3
                );
                Reason {
                    code: "low_confidence",
                    field: (!field.is_empty()).then(|| field.to_owned()),
                    message,
                }
            })
        };
        if confidence.fields.is_empty() {
            return doubt("", confidence.value, None).into_iter().collect();
        }
        confidence
            .fields
            .iter()
            .filter_map(|(field, sure)| doubt(field, sure.value, sure.runner_up.as_ref()))
            .collect()
    }
}

/// The JSON Pointer of the member `name` of the object at `outer`.
pub(crate) fn pointer_to(outer: &str, name: &str) -> String {
    format!("{outer}/{}", name.replace('~', "~0").replace('/', "~1"))
}
