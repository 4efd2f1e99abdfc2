//! The step that a JSON value's confidence comes from.

use std::collections::HashMap;
use std::ops::Range;

use pellucid_engine::{Engine, Result, Step};
use pellucid_problem::{Problem, listed};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::Run;

/// The least sure step of a JSON value.
#[derive(Clone, Debug, Serialize)]
pub struct FieldStep {
    /// The value's JSON Pointer.
    pub field: String,
    /// Its confidence.
    pub confidence: f64,
    /// The step's place in the reply, from 1.
    pub step: usize,
    /// What happened there.
    #[serde(flatten)]
    pub trace: Step,
}

impl Run {
    /// Traces a choice, and gives the least sure step of the values at or inside `pointer`.
    ///
    /// # Errors
    /// If the reply has no such value, or as for [`steps`](Self::steps).
    pub fn field_step(&self, engine: &Engine, choice: usize, pointer: &str, top: usize) -> Result<FieldStep> {
        let stored = self.choice(choice)?;
        let fields = || stored.confidence.iter().flat_map(|confidence| &confidence.fields);
        let missing = || {
            let has = match listed(fields().map(|(field, _)| field)) {
                none if none.is_empty() => "as its reply was not JSON under a constraint".to_owned(),
                fields => format!("only {fields}"),
            };
            Problem::new(format!("run {} has no field \"{pointer}\", {has}", self.id))
        };
        let is_inside = |field: &str| {
            field.strip_prefix(pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let inside = fields().filter(|(field, _)| is_inside(field));
        let (field, sure) = inside.min_by(|a, b| a.1.value.total_cmp(&b.1.value)).ok_or_else(missing)?;

        let steps = self.steps(engine, choice, stored.token_ids.len() - 1, top)?;
        let bytes: Vec<u8> = steps.iter().flat_map(|step| step.token.bytes.iter().copied()).collect();
        // Thinking may come first. Without a span, the probability alone tells the step.
        let span = span_of(&stored.text, field).and_then(|span| {
            let start =
                bytes.windows(stored.text.len()).rposition(|window| window == stored.text.as_bytes())?;
            Some(start + span.start..start + span.end)
        });
        let (span, mut end) = (span.unwrap_or(0..bytes.len()), 0);
        let in_span = steps.into_iter().enumerate().filter(|(_, step)| {
            end += step.token.bytes.len();
            end > span.start && end - step.token.bytes.len() < span.end
        });
        let distance = |step: &Step| (probability_among_allowed(step) - sure.value).abs();
        let (index, trace) =
            in_span.min_by(|a, b| distance(&a.1).total_cmp(&distance(&b.1))).ok_or_else(missing)?;
        Ok(FieldStep { field: field.clone(), confidence: sure.value, step: index + 1, trace })
    }
}

/// What confidence counts: the token's share of what the constraint left.
fn probability_among_allowed(step: &Step) -> f64 {
    let constraint = step.stages.iter().filter(|stage| stage.name == "constraint");
    step.logprob.exp() / (1.0 - constraint.map(|stage| stage.removed_mass).sum::<f64>())
}

/// Where in `json` the value at `pointer` is written.
fn span_of(json: &str, pointer: &str) -> Option<Range<usize>> {
    let mut value = json;
    for segment in pointer.split('/').skip(1) {
        let inner: &RawValue = match serde_json::from_str::<HashMap<String, &RawValue>>(value) {
            Ok(members) => members.get(&segment.replace("~1", "/").replace("~0", "~"))?,
            Err(_) => {
                serde_json::from_str::<Vec<&RawValue>>(value).ok()?.get(segment.parse::<usize>().ok()?)?
            }
        };
        value = inner.get();
    }
    let content = value.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
    let value = content.filter(|content| !content.is_empty()).unwrap_or(value);
    let start = value.as_ptr().addr() - json.as_ptr().addr();
    Some(start..start + value.len())
}
