//! A row of output.

use pellucid_engine::{Choice, Error, FinishReason, Reply, StopCause};
use pellucid_input::table::Record;
use pellucid_retrieval::Citation;
use pellucid_wire::{ErrorResponse, Response};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::invalid;
use crate::runner::Answer;
use crate::sources::DECLINED;

/// One record's result.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// The record's id, or its number.
    pub id: Value,
    /// Whether the output can be used unread.
    pub status: Status,
    /// The answer: parsed under a JSON constraint, text otherwise, and null in an error row.
    pub output: Value,
    /// Why the status is not `ok`.
    pub reasons: Vec<Reason>,
    /// What the server would have answered.
    pub response: Option<Response>,
    /// What backs the output, in a job with an index.
    #[serde(flatten)]
    pub cited: Option<Cited>,
    /// Each label's share, under `labels`. The response has them too.
    #[serde(skip)]
    pub labels: Map<String, Value>,
    /// The run that answered, if there is a store. The response has it too.
    #[serde(skip)]
    pub run_id: Option<String>,
    /// Whether its reply was generated just now, which is what takes time.
    #[serde(skip)]
    pub is_generated: bool,
}

/// What backs an answer from an index.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Cited {
    /// Sentences of the documents, best first.
    pub citations: Vec<Citation>,
    /// From 0 to 1.
    pub support: f64,
}

/// Whether a row's output can be used unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It can.
    Ok,
    /// A person should look at it.
    Review,
    /// There is none.
    Error,
}

/// One reason for a row's status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reason {
    /// What a program matches on.
    pub code: &'static str,
    /// The JSON Pointer of a doubtful value, or the request field at fault.
    pub field: Option<String>,
    /// What a person reads.
    pub message: String,
}

impl Row {
    pub(super) fn answered(record: &Record, answer: &Answer, reasons: Vec<Reason>, output: Value) -> Self {
        let response = match (Response::new(&answer.reply), &answer.run_id) {
            (response, Some(id)) => response.stored(id, answer.cached),
            (response, None) => response,
        };
        let labels = answer.reply.choices.iter().take(1).filter_map(|choice| choice.labels.as_ref());
        let status = if reasons.is_empty() { Status::Ok } else { Status::Review };
        Self {
            id: record.id(),
            status,
            output,
            reasons,
            response: Some(response),
            cited: None,
            labels: labels.flatten().map(|(label, &share)| (label.clone(), share.into())).collect(),
            run_id: answer.run_id.clone(),
            is_generated: !answer.cached,
        }
    }

    pub(super) fn with_citations(mut self, answer: pellucid_retrieval::Answer) -> Self {
        if answer.weak {
            let message = format!(
                "the sources give the answer a support of only {:.2}",
                (answer.support * 100.0).floor() / 100.0
            );
            self.reasons.push(Reason { code: "weak_support", field: None, message });
            self.status = Status::Review;
        }
        Self { cited: Some(Cited { citations: answer.citations, support: answer.support }), ..self }
    }

    pub(super) fn declined(record: &Record) -> Self {
        let reasons = vec![Reason { code: "declined", field: None, message: DECLINED.to_owned() }];
        let unanswered = Self::failed(record, &invalid(DECLINED));
        Self { status: Status::Review, reasons, cited: Some(Cited::default()), ..unanswered }
    }

    pub(super) fn failed(record: &Record, error: &Error) -> Self {
        let reason = Reason {
            code: if record.problem.is_some() { "unreadable_row" } else { ErrorResponse::from(error).code() },
            field: error.param().map(str::to_owned),
            message: format!("{}: {error}", record.place()),
        };
        Self {
            id: record.id(),
            status: Status::Error,
            output: Value::Null,
            reasons: vec![reason],
            response: None,
            cited: None,
            labels: Map::new(),
            run_id: None,
            is_generated: false,
        }
    }
}

/// The one answer that a reply stands for: its vote's, or else its first choice's.
pub(crate) struct Verdict<'a> {
    pub reply: &'a Reply,
    /// The choice that gave the answer.
    pub choice: &'a Choice,
    pub output: Value,
}

impl<'a> Verdict<'a> {
    pub fn of(reply: &'a Reply) -> Self {
        let winner = reply.vote.as_ref().and_then(|vote| vote.answer.as_deref());
        let voters = || reply.choices.iter().filter(|choice| !is_cut(choice));
        let voter = winner.and_then(|answer| {
            let whole = voters().find(|choice| choice.text.trim() == answer);
            whole.or_else(|| voters().find(|choice| choice.text.contains(answer))).or_else(|| voters().next())
        });
        let choice = voter.unwrap_or(&reply.choices[0]);
        let text = winner.unwrap_or(&choice.text);
        let format = reply.settings.get("response_format").map(|format| format.get("type").unwrap_or(format));
        let is_json =
            format.is_some_and(|format| format != "text") && !reply.settings.contains_key("vote_regex");
        let parsed = |text: &str| serde_json::from_str::<Value>(text).ok();
        let output = if !choice.tool_calls.is_empty() && !reply.settings.contains_key("vote_regex") {
            choice
                .tool_calls
                .iter()
                .map(|call| json!({"name": call.name, "arguments": parsed(&call.arguments)}))
                .collect()
        } else if is_json {
            // Only a dead end leaves JSON that does not parse.
            parsed(text).unwrap_or(Value::Null)
        } else {
            text.into()
        };
        Self { reply, choice, output }
    }

    /// Whether a guarantee that was asked for could not be met in full.
    pub fn is_incomplete(&self) -> bool {
        let constrained = ["regex", "grammar", "choice", "quote_from"]
            .iter()
            .any(|name| self.reply.settings.contains_key(*name));
        let cut = self.choice.finish_reason == FinishReason::Length;
        self.choice.closed_early || self.choice.stop_cause == StopCause::DeadEnd || (cut && constrained)
    }

    /// The lowest confidence of a JSON value at or below `pointer`.
    pub fn confidence_at(&self, pointer: &str) -> Option<f64> {
        let fields = self.choice.confidence.as_ref()?.fields.iter();
        fields.filter(|(field, _)| is_within(field, pointer)).map(|(_, sure)| sure.value).reduce(f64::min)
    }
}

/// Whether the answer was stopped before the model had finished it.
pub(crate) fn is_cut(choice: &Choice) -> bool {
    choice.finish_reason == FinishReason::Length
        || matches!(choice.stop_cause, StopCause::Loop | StopCause::DeadEnd)
}

/// Whether the JSON Pointer `field` is `outer`, or inside it.
pub(super) fn is_within(field: &str, outer: &str) -> bool {
    field.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
