//! A whole response.

use std::sync::Arc;

use pellucid_engine::{Choice, Logprob, Reply, Step};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use crate::extras::{ChoiceExtras, Extras};
use crate::id::now;
use crate::logprobs::{Cursor, Logprobs, Tokens};
use crate::message::{Message, older_finish_reason};
use crate::packed::List;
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
    #[schema(value_type = Option<String>)]
    text: Option<Text>,
    logprobs: Option<Logprobs>,
    finish_reason: &'static str,
    pellucid: ChoiceExtras,
}

/// A text completion's text: an echo, which its choices share, and then its own.
#[derive(Clone, Debug)]
pub(crate) struct Text(pub Arc<str>, pub String);

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}{}", self.0, self.1))
    }
}

/// A choice's long lists.
pub(crate) struct Details {
    pub logprobs: Option<List<Logprob>>,
    pub trace: Option<List<Step>>,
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
        Self::of_replies(endpoint, endpoint.new_id(), std::slice::from_ref(reply), |_, choice| Details {
            logprobs: choice.logprobs.as_deref().map(List::whole),
            trace: choice.trace.as_deref().map(List::whole),
        })
    }

    /// The answer to a [`Call`], from the replies to its requests in order.
    pub(crate) fn of_call(
        call: &Call,
        replies: &[Reply],
        details: impl FnMut(usize, &Choice) -> Details,
    ) -> Self {
        let mut response = Self::of_replies(call.endpoint, call.id.clone(), replies, details);
        if call.functions {
            for choice in &mut response.choices {
                choice.message = choice.message.take().map(Message::with_function_call);
                choice.finish_reason = older_finish_reason(choice.finish_reason);
            }
        }
        response
    }

    fn of_replies(
        endpoint: Endpoint,
        id: String,
        replies: &[Reply],
        mut details: impl FnMut(usize, &Choice) -> Details,
    ) -> Self {
        let (model, fingerprint) =
            replies.first().map_or(("", ""), |reply| (&reply.model, &reply.fingerprint));
        let mut choices = Vec::new();
        for (prompt, reply) in replies.iter().enumerate() {
            let echo = reply.echo.as_ref().filter(|_| endpoint == Endpoint::Completions);
            let echo = echo.map(|echo| (echo.text.as_str().into(), Tokens::echo(echo))).unwrap_or_default();
            for choice in &reply.choices {
                choices.push(WholeChoice::new(
                    endpoint,
                    choices.len(),
                    choice,
                    details(prompt, choice),
                    &echo,
                ));
            }
        }
        Self {
            head: Head::new(endpoint, id, false, model, fingerprint),
            choices,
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
    fn new(
        endpoint: Endpoint,
        index: usize,
        choice: &Choice,
        Details { logprobs, trace }: Details,
        (prompt, (echoed, cursor)): &(Arc<str>, (Tokens, Cursor)),
    ) -> Self {
        let (message, text, logprobs) = match endpoint {
            Endpoint::Chat => (Some(Message::new(choice)), None, logprobs.map(Logprobs::chat)),
            Endpoint::Completions => {
                let text = Text(Arc::clone(prompt), choice.text.clone());
                (None, Some(text), Logprobs::text(echoed.clone().then(logprobs, *cursor)))
            }
        };
        let mut pellucid = ChoiceExtras::ending(choice);
        pellucid.trace = trace;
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
