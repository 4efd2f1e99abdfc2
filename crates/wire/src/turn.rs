//! What Responses and Messages have in common: a conversation goes in, and one turn of the assistant comes out.

use pellucid_engine::{Delta, Error, Input, Message, Reply, Request, Result, Role, ToolCall};
use pellucid_problem::Problem;
use serde_json::{Value, json};

use crate::ErrorResponse;
use crate::hosted::PassedOver;
use crate::object::{Object, refusal};

/// A body, read.
pub struct Turn<A> {
    /// What the engine is asked.
    pub request: Request,
    /// Whether the answer is a stream of events.
    pub stream: bool,
    /// What spells the answer.
    pub answer: A,
}

/// A run's name in a store, and whether the reply came from there.
pub type Stamp = (String, bool);

/// Spells one reply in an API's shapes. An event is an object whose `type` is also its name in the stream.
pub trait Answer: Send + 'static {
    /// Request fields, each with the API's own name for it.
    const NAMES: &[(&str, &str)];

    /// The id that a store may know the response by. It has none if the caller wants no copy kept.
    fn id(&self) -> Option<String>;
    /// The answer to a request that is not streamed.
    fn whole(self, reply: &Reply, stamp: Option<Stamp>) -> Value;
    /// The events that open a stream.
    fn start(&mut self, prompt_tokens: usize) -> Vec<Value>;
    /// The events for more of the reply.
    fn delta(&mut self, delta: &Delta) -> Vec<Value>;
    /// The events that end a stream.
    fn finish(&mut self, reply: &Reply, stamp: Option<Stamp>) -> Vec<Value>;
    /// The events that end a stream whose request has failed.
    fn fail(&mut self, error: &ErrorResponse) -> Vec<Value>;
}

/// The request of these messages, with what is left of a body as its fields.
pub(crate) fn request(body: Object, messages: Vec<Message>, passed_over: PassedOver) -> Result<Request> {
    let request = Request::from_json(body.members.into())?;
    if request.input().is_some() {
        return Err(refusal("prompt", "has no place on this route, which reads a conversation"));
    }
    if request.field("n").is_some_and(|n| n != 1) {
        let problem = Problem::new("`n` must be 1, since this API has room for one reply");
        return Err(Error::invalid("n", problem.remedy("ask /v1/chat/completions for several")));
    }
    Ok(passed_over.attach(request.with_input(Input::Messages(messages))))
}

/// A tool as chat completions write it. Templates print it key by key, so all three APIs give the same prompt.
pub(crate) fn function(mut tool: Object, schema_key: &str) -> Result<Value> {
    let mut function = json!({"name": tool.require::<String>("name")?});
    if let Some(description) = tool.take::<String>("description")? {
        function["description"] = description.into();
    }
    if let Some(schema) = tool.take(schema_key)? {
        function["parameters"] = schema;
    }
    if tool.take("strict")? == Some(true) {
        function["strict"] = true.into();
    }
    Ok(json!({"type": "function", "function": function}))
}

/// The `tool_choice` of chat completions that names a function.
pub(crate) fn named(name: String) -> Value {
    json!({"type": "function", "function": {"name": name}})
}

/// Builds messages from the flat lists in which these APIs give the assistant's thinking, text and calls.
#[derive(Default)]
pub(crate) struct History(pub Vec<Message>);

impl History {
    /// The assistant's current turn, which starts now if somebody else spoke last.
    pub fn assistant(&mut self) -> &mut Message {
        if self.0.last().is_none_or(|last| last.role != Role::Assistant) {
            self.0.push(Message::assistant(""));
        }
        self.0.last_mut().expect("one was just pushed")
    }

    pub fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.assistant().reasoning.get_or_insert_default().push_str(text);
        }
    }

    pub fn call(&mut self, id: String, name: String, arguments: String) {
        let arguments = if arguments.trim().is_empty() { "{}".to_owned() } else { arguments };
        self.assistant().tool_calls.push(ToolCall::new(id, name, arguments));
    }
}
