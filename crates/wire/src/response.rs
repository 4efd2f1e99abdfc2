//! A whole response.

use pellucid_engine::{Choice, Reply};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::extras::{ChoiceExtras, Extras};
use crate::id::now;
use crate::logprobs::Logprobs;
use crate::message::{Message, older_finish_reason};
use crate::{Call, Endpoint};

/// A `chat.completion` or a `text_completion`.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Completion)]
pub struct Response {
    #[serde(flatten)]
    head: Head,
    choices: Vec<WholeChoice>,
    usage: Usage,
    pellucid: Option<Extras>,
}

/// What a response and each of its chunks begin with.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Head {
    id: String,
    object: &'static str,
    created: u64,
    model: String,
    /// Names the weights, tokenizer, quantization, KV type, numerics and decoding version.
    system_fingerprint: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct WholeChoice {
    index: usize,
    /// In a chat completion.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Message>,
    /// In a text completion.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    logprobs: Option<Logprobs>,
    finish_reason: &'static str,
    pellucid: ChoiceExtras,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Usage {
    prompt_tokens: usize,
    completion_tokens: usize,
    total_tokens: usize,
    prompt_tokens_details: PromptDetails,
    completion_tokens_details: CompletionDetails,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct PromptDetails {
    cached_tokens: usize,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct CompletionDetails {
    reasoning_tokens: usize,
}

impl Response {
    /// One reply as a chat completion, or as a text completion if no template applied.
    pub fn new(reply: &Reply) -> Self {
        let chat = reply.chat || reply.choices.iter().any(|choice| !choice.tool_calls.is_empty());
        let endpoint = if chat { Endpoint::Chat } else { Endpoint::Completions };
        Self::of_replies(endpoint, endpoint.new_id(), std::slice::from_ref(reply))
    }

    /// The answer to a [`Call`], from the replies to its requests in order.
    pub fn of_call(call: &Call, replies: &[Reply]) -> Self {
        let mut response = Self::of_replies(call.endpoint, call.id.clone(), replies);
        if call.functions {
            for choice in &mut response.choices {
                choice.message = choice.message.take().map(Message::with_function_call);
                choice.finish_reason = older_finish_reason(choice.finish_reason);
            }
        }
        response
    }

    fn of_replies(endpoint: Endpoint, id: String, replies: &[Reply]) -> Self {
        let (model, fingerprint) =
            replies.first().map_or(("", ""), |reply| (&reply.model, &reply.fingerprint));
        let choices =
            replies.iter().flat_map(|reply| reply.choices.iter().map(move |choice| (reply, choice)));
        Self {
            head: Head::new(endpoint, id, false, model, fingerprint),
            choices: (choices.enumerate())
                .map(|(index, (reply, choice))| WholeChoice::new(endpoint, index, reply, choice))
                .collect(),
            usage: Usage::of(replies),
            pellucid: Extras::new(replies, endpoint == Endpoint::Chat),
        }
    }

    /// Says where a store keeps the run, and whether the reply came from there.
    #[must_use]
    pub fn stored(mut self, run_id: impl Into<String>, cached: bool) -> Self {
        if let Some(extras) = &mut self.pellucid {
            (extras.run_id, extras.cached) = (Some(run_id.into()), Some(cached));
        }
        self
    }

    /// Its `id`.
    pub fn id(&self) -> &str {
        &self.head.id
    }

    /// The response as a JSON value.
    pub fn to_json(&self) -> Value {
        serde_json::json!(self)
    }
}

impl Head {
    pub fn new(endpoint: Endpoint, id: String, chunk: bool, model: &str, fingerprint: &str) -> Self {
        let object = match endpoint {
            Endpoint::Chat if chunk => "chat.completion.chunk",
            Endpoint::Chat => "chat.completion",
            Endpoint::Completions => "text_completion",
        };
        Self {
            id,
            object,
            created: now(),
            model: model.to_owned(),
            system_fingerprint: fingerprint.to_owned(),
        }
    }
}

impl WholeChoice {
    fn new(endpoint: Endpoint, index: usize, reply: &Reply, choice: &Choice) -> Self {
        let (message, text, logprobs) = match endpoint {
            Endpoint::Chat => {
                (Some(Message::new(choice)), None, choice.logprobs.as_deref().map(Logprobs::chat))
            }
            Endpoint::Completions => {
                let (mut logprobs, mut cursor) = reply.echo.as_ref().map(Logprobs::echo).unwrap_or_default();
                if let Some(generated) = &choice.logprobs {
                    logprobs.get_or_insert_default().extend_text(generated, &mut cursor);
                }
                let prompt = reply.echo.as_ref().map_or("", |echo| &echo.text);
                (None, Some(format!("{prompt}{}", choice.text)), logprobs)
            }
        };
        let mut pellucid = ChoiceExtras::ending(choice);
        pellucid.trace.clone_from(&choice.trace);
        Self { index, message, text, logprobs, finish_reason: choice.finish_reason.as_str(), pellucid }
    }
}

impl Usage {
    pub fn of(replies: &[Reply]) -> Self {
        let mut usage = pellucid_engine::Usage::default();
        for reply in replies {
            usage += reply.usage;
        }
        Self {
            prompt_tokens: usage.prompt_tokens,
            completion_tokens: usage.completion_tokens,
            total_tokens: usage.total_tokens(),
            prompt_tokens_details: PromptDetails { cached_tokens: usage.cached_tokens },
            completion_tokens_details: CompletionDetails { reasoning_tokens: usage.reasoning_tokens },
        }
    }
}
