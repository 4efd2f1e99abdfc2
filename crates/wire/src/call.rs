//! The body of a completions request: what OpenAI's API adds around the engine's request.

use pellucid_engine::{Engine, Error, ErrorKind, Input, Request, Result, Tokenizer};
use pellucid_problem::Problem;
use serde_json::{Map, Value, json};

use crate::functions;
use crate::hosted::PassedOver;
use crate::id::new_id;
use crate::infill::with_suffix;
use crate::object::{Object, refusal};

/// OpenAI's default on its older endpoint.
const COMPLETIONS_MAX_TOKENS: usize = 16;
const MAX_PROMPTS: usize = 256;
/// Each prompt of a list is a request of its own, so the limits of one request also bound the whole list.
const MAX_LIST_CHOICES: u64 = 1024;
const MAX_LIST_CANDIDATES: u64 = 5_000_000;
const MAX_LIST_FIELD_BYTES: usize = 64 << 20;

/// One of OpenAI's two ways to ask for text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// A conversation's next turn.
    Chat,
    /// The continuation of plain text.
    Completions,
}

impl Endpoint {
    /// Both endpoints.
    pub const ALL: [Self; 2] = [Self::Chat, Self::Completions];

    /// Its route, which is also the `url` of a row in OpenAI's Batch format.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Completions => "/v1/completions",
        }
    }

    pub(crate) fn new_id(self) -> String {
        format!("{}-{}", if self == Self::Chat { "chatcmpl" } else { "cmpl" }, new_id())
    }
}

/// A body, read.
#[derive(Clone, Debug)]
pub struct Call {
    /// Where it was sent, which decides the form of the answer.
    pub endpoint: Endpoint,
    /// The `id` of its response.
    pub id: String,
    /// One request for each prompt; never none. They differ only in the prompt.
    pub requests: Vec<Request>,
    /// Whether the answer is a stream of chunks.
    pub stream: bool,
    /// Whether a stream ends with a chunk of totals.
    pub include_usage: bool,
    /// Whether it offered the older `functions`, and so expects a `function_call`.
    pub functions: bool,
}

impl Call {
    /// Reads the body of a request to `endpoint`.
    ///
    /// # Errors
    /// If a field has the wrong type, or does not belong on this endpoint.
    pub fn parse(endpoint: Endpoint, body: Value, tokenizer: &Tokenizer) -> Result<Self> {
        let Value::Object(body) = body else {
            return Err(Error::new(ErrorKind::Invalid, "the body must be a JSON object"));
        };
        let (mut body, mut passed_over) = (Object::body(body), PassedOver::default());
        passed_over.fields(&mut body.members, &[]);
        let stream = body.take("stream")?.unwrap_or(false);
        let include_usage = match body.object("stream_options")? {
            Some(mut options) => options.take("include_usage")?.unwrap_or(false),
            None => false,
        };
        let functions = endpoint == Endpoint::Chat && functions::modernize(&mut body)?;
        let requests = match endpoint {
            Endpoint::Chat => vec![chat(body.members, passed_over)?],
            Endpoint::Completions => match body.take::<String>("suffix")?.filter(|suffix| !suffix.is_empty())
            {
                Some(suffix) => {
                    let requests = completions(body.members)?.into_iter();
                    requests.map(|request| with_suffix(request, &suffix, tokenizer)).collect::<Result<_>>()?
                }
                None => completions(body.members)?,
            },
        };
        Ok(Self { endpoint, id: endpoint.new_id(), requests, stream, include_usage, functions })
    }

    /// How many choices each prompt gets.
    pub fn choices_per_prompt(&self) -> usize {
        let n = self.requests.first().and_then(|request| count(request, "n"));
        n.map_or(1, |n| n.try_into().unwrap_or(usize::MAX))
    }
}

/// Makes a body whose `model` names a loaded LoRA ask for it, unless it has an `adapter` of its own.
pub fn read_model_as_adapter(body: &mut Map<String, Value>, engine: &Engine) {
    if let Some(Value::String(model)) = body.get("model")
        && engine.adapters().contains(&model.as_str())
        && body.get("adapter").is_none_or(Value::is_null)
    {
        body.insert("adapter".to_owned(), model.as_str().into());
    }
}

fn chat(mut body: Map<String, Value>, mut passed_over: PassedOver) -> Result<Request> {
    if !body.contains_key("messages") && !body.contains_key("prompt") {
        return Err(refusal("messages", "is required"));
    }
    if let Some(Value::Array(tools)) = body.get_mut("tools") {
        tools.retain(|tool| {
            let hosted = tool["type"].as_str().filter(|&kind| kind != "function");
            hosted.inspect(|kind| passed_over.tool(kind)).is_none()
        });
    }
    Ok(passed_over.attach(Request::from_json(body.into())?))
}

fn count(request: &Request, field: &str) -> Option<u64> {
    request.field(field)?.as_u64()
}

fn completions(mut body: Map<String, Value>) -> Result<Vec<Request>> {
    for param in ["messages", "tools"] {
        if body.get(param).is_some_and(|value| value != &json!([])) {
            let problem = Problem::new(format!("`{param}` has no place in plain text"));
            return Err(Error::invalid(
                param,
                problem.remedy(format!("send it to {}", Endpoint::Chat.path())),
            ));
        }
    }
    let prompts = match body.shift_remove("prompt") {
        Some(Value::Array(items)) if items.first().is_some_and(|first| !first.is_number()) => items,
        Some(one) => vec![one],
        None => return Err(Error::invalid("prompt", "`prompt` is required")),
    };
    // OpenAI's clients send `best_of` equal to `n`, which asks for nothing more.
    if body.get("best_of") == Some(body.get("n").unwrap_or(&json!(1))) {
        body.shift_remove("best_of");
    }
    let mut fields =
        Request::default().max_tokens(COMPLETIONS_MAX_TOKENS).with_json(body.into())?.raw_prompt(true);
    if prompts.len() > 1 {
        fields = bounded(prompts.len(), fields);
        check_list(prompts.len(), &fields)?;
        if fields.field("seed").is_none() {
            // The response reports one seed, which must make all of it again.
            let seed = getrandom::u32().map_err(|error| Error::new(ErrorKind::Failed, error.to_string()))?;
            fields = fields.seed(seed.into());
        }
    }
    prompts.into_iter().map(|prompt| Ok(fields.clone().with_input(input(prompt)?))).collect()
}

fn input(prompt: Value) -> Result<Input> {
    let request = Request::from_json(json!({"prompt": prompt}))?;
    request.input().cloned().ok_or_else(|| Error::invalid("prompt", "`prompt` has an item that is null"))
}

/// With no `max_tokens`, the limit on a list's candidates bounds its replies.
fn bounded(prompts: usize, fields: Request) -> Request {
    let get = |field| count(&fields, field).unwrap_or(0);
    let factors = [prompts as u64, get("n").max(1), get("trace").saturating_add(get("top_logprobs"))];
    match MAX_LIST_CANDIDATES.checked_div(factors.into_iter().fold(1, u64::saturating_mul)) {
        Some(tokens) if count(&fields, "max_tokens").is_none() => fields.max_tokens(tokens as usize),
        _ => fields,
    }
}

fn check_list(prompts: usize, fields: &Request) -> Result<()> {
    let get = |field| count(fields, field).unwrap_or(0);
    let choices = (prompts as u64).saturating_mul(get("n").max(1));
    let per_choice = get("max_tokens").saturating_mul(get("trace").saturating_add(get("top_logprobs")));
    let field_bytes = prompts.saturating_mul(Value::from(fields.to_json()).to_string().len());
    let sizes = [
        ("prompts", prompts as u64, MAX_PROMPTS as u64),
        ("choices", choices, MAX_LIST_CHOICES),
        ("reported candidates", choices.saturating_mul(per_choice), MAX_LIST_CANDIDATES),
        ("bytes of settings", field_bytes as u64, MAX_LIST_FIELD_BYTES as u64),
    ];
    match sizes.into_iter().find(|(_, size, limit)| size > limit) {
        Some((what, size, limit)) => {
            let problem = Problem::new(format!(
                "the list in `prompt` comes to {size} {what}, but the limit is {limit}"
            ));
            Err(Error::invalid("prompt", problem.remedy("send it in parts")))
        }
        None => Ok(()),
    }
}
