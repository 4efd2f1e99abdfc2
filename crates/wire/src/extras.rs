//! What pellucid adds to OpenAI's shapes, under the key `pellucid`.

use std::collections::BTreeMap;

use pellucid_engine::{Choice, Confidence, Reply, Step, Timings, Vote, Warning};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::Stamp;
use crate::logprobs::{TokenLogprob, entries};
use crate::packed::List;

/// What pellucid adds to a choice. A chunk has the steps of its own text, and the last one the rest.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub(crate) struct ChoiceExtras {
    /// One of eos, stop_string, stop_token, constraint, max_tokens, context_full, loop and dead_end.
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_cause: Option<&'static str>,
    /// Whether the JSON was steered shut to fit the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    closed_early: Option<bool>,
    /// With `logprobs`, `trace` or any constraint.
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<Confidence>,
    /// With `labels`: each one's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<BTreeMap<String, f64>>,
    /// With `trace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Step>>)]
    pub trace: Option<List<Step>>,
}

impl ChoiceExtras {
    pub fn steps(steps: Vec<Step>) -> Option<Self> {
        (!steps.is_empty()).then(|| Self { trace: Some(List::whole(steps)), ..Self::default() })
    }

    pub fn ending(choice: &Choice) -> Self {
        Self {
            stop_cause: Some(choice.stop_cause.as_str()),
            closed_early: Some(choice.closed_early),
            confidence: choice.confidence.clone(),
            labels: choice.labels.clone(),
            trace: None,
        }
    }
}

/// What pellucid adds to a response.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Extras {
    seed: u64,
    /// Every value in force, as request fields.
    #[schema(value_type = Object)]
    settings: Map<String, Value>,
    /// Of the first prompt, but for `warnings`, which are those of all.
    #[serde(flatten)]
    first: PromptExtras,
    /// For a list of prompts, the same of each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    prompts: Vec<PromptExtras>,
    /// With a store: the run's name in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// With a store: whether the reply came from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached: Option<bool>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct PromptExtras {
    /// With `trace`: exactly what the model was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_token_ids: Option<Vec<u32>>,
    /// With `echo` in a conversation, whose message has no place for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    echo: Option<ChatEcho>,
    timings: Timings,
    warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vote: Option<Vote>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct ChatEcho {
    text: String,
    logprobs: Option<Vec<TokenLogprob>>,
}

impl Extras {
    /// `None` only if there are no replies.
    pub fn new(replies: &[Reply], chat: bool) -> Option<Self> {
        let head = replies.first()?;
        let mut first = PromptExtras::new(head, chat);
        for warning in replies[1..].iter().flat_map(|reply| &reply.warnings) {
            if !first.warnings.contains(warning) {
                first.warnings.push(warning.clone());
            }
        }
        let listed = if replies.len() > 1 { replies } else { &[] };
        let prompts = listed.iter().map(|reply| PromptExtras::new(reply, chat)).collect();
        Some(Self {
            seed: head.seed,
            settings: head.settings.clone(),
            first,
            prompts,
            run_id: None,
            cached: None,
        })
    }
}

impl PromptExtras {
    fn new(reply: &Reply, chat: bool) -> Self {
        let echo = reply.echo.as_ref().filter(|_| chat);
        Self {
            prompt: reply.prompt.clone(),
            prompt_token_ids: reply.prompt_token_ids.clone(),
            echo: echo.map(|echo| ChatEcho {
                text: echo.text.clone(),
                logprobs: echo.logprobs.as_deref().map(entries),
            }),
            timings: reply.timings,
            warnings: reply.warnings.clone(),
            vote: reply.vote.clone(),
        }
    }
}

/// What pellucid adds where a response is one choice, so that the choice's additions have no place of their own.
#[derive(Serialize)]
pub(crate) struct TurnExtras {
    #[serde(flatten)]
    response: Option<Extras>,
    #[serde(flatten)]
    choice: ChoiceExtras,
    system_fingerprint: String,
    /// With `logprobs`: those of every token, as a chat completion lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<Vec<TokenLogprob>>,
}

impl TurnExtras {
    pub fn new(reply: &Reply, stamp: Option<Stamp>) -> Self {
        let (choice, (run_id, cached)) = (&reply.choices[0], stamp.unzip());
        let response = Extras::new(std::slice::from_ref(reply), true);
        Self {
            response: response.map(|extras| Extras { run_id, cached, ..extras }),
            choice: ChoiceExtras {
                trace: choice.trace.as_deref().map(List::whole),
                ..ChoiceExtras::ending(choice)
            },
            system_fingerprint: reply.fingerprint.clone(),
            logprobs: choice.logprobs.as_deref().map(entries),
        }
    }
}
