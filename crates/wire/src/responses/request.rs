//! The body of `/v1/responses`, as a request.

use pellucid_engine::{Error, Message, Result};
use pellucid_problem::Problem;
use serde_json::{Map, Value, json};

use super::id::ResponseId;
use super::{Memory, ResponsesAnswer};
use crate::hosted::PassedOver;
use crate::object::{Object, quoted, refusal};
use crate::parts::{Kind, Part};
use crate::turn::{self, History, Turn, function, named};

const HOSTED: [&str; 9] = [
    "access_programs",
    "background",
    "background_options",
    "context_management",
    "max_tool_calls",
    "moderation",
    "prompt_cache_options",
    "prompt_cache_retention",
    "storage_routing",
];

/// A reference is a few bytes that stand for many, so a body's own limit does not bound what they come to.
const MAX_REFERENCED_BYTES: usize = 8 << 20;

impl Turn<ResponsesAnswer> {
    /// Reads the body of a request to `/v1/responses`. `model` names who answers.
    ///
    /// # Errors
    /// If a member is missing or has the wrong type, some content is not text, or the body refers to a response
    /// that `memory` does not have.
    pub fn responses(body: Map<String, Value>, model: &str, memory: &Memory) -> Result<Self> {
        let (mut body, mut passed_over) = (Object::body(body), PassedOver::default());
        let repeated = repeated(&body.members, model);
        let (stream, store) = (body.take("stream")?.unwrap_or(false), body.take("store")?.unwrap_or(true));
        body.members.shift_remove("stream_options");
        passed_over.fields(&mut body.members, &HOSTED);

        let conversation = conversation(&mut body, memory, &mut passed_over)?;
        let instructions = body.take::<String>("instructions")?.filter(|text| !text.is_empty());
        let id = ResponseId::new(instructions.is_some());
        let messages = instructions.map(Message::system).into_iter().chain(conversation.clone()).collect();
        read_tools(&mut body, &mut passed_over)?;
        read_settings(&mut body, &mut passed_over)?;
        let request = turn::request(body, messages, passed_over)?;
        let answer = ResponsesAnswer::new(id, repeated, store.then(|| (memory.clone(), conversation)));
        Ok(Self { request, stream, answer })
    }
}

/// The members of a request that its response repeats, with OpenAI's defaults.
fn repeated(body: &Map<String, Value>, model: &str) -> Map<String, Value> {
    let defaults = [
        ("instructions", Value::Null),
        ("max_output_tokens", Value::Null),
        ("metadata", json!({})),
        ("parallel_tool_calls", true.into()),
        ("previous_response_id", Value::Null),
        ("reasoning", Value::Null),
        ("store", true.into()),
        ("temperature", Value::Null),
        ("text", json!({"format": {"type": "text"}})),
        ("tool_choice", "auto".into()),
        ("tools", json!([])),
        ("top_p", Value::Null),
        ("truncation", "disabled".into()),
    ];
    let given = defaults.map(|(key, default)| (key.to_owned(), body.get(key).cloned().unwrap_or(default)));
    [("model".to_owned(), model.into())].into_iter().chain(given).collect()
}

fn conversation(body: &mut Object, memory: &Memory, passed_over: &mut PassedOver) -> Result<Vec<Message>> {
    // Without what these name, the model would answer another conversation than the caller's.
    if let Some(field) =
        ["conversation", "prompt"].into_iter().find(|&field| body.members.contains_key(field))
    {
        let problem = Problem::new(format!("`{field}` names something that OpenAI keeps, which is not here"));
        return Err(Error::invalid(
            field,
            problem.remedy("send it all in `input`, or use `previous_response_id`"),
        ));
    }
    let mut reader = Reader { history: History::default(), memory, passed_over, referenced: 0 };
    match body.take::<String>("previous_response_id")? {
        Some(id) => {
            let previous = ResponseId::parse(&id).and_then(|id| memory.get(&id));
            let previous = previous.ok_or_else(|| forgotten("previous_response_id", &id))?;
            reader.history.0.clone_from(&previous.input);
            previous.output.iter().for_each(|part| reader.part(part));
        }
        None if !body.members.contains_key("input") => return Err(refusal("input", "is required")),
        None => {}
    }
    if body.members.get("input").is_some_and(Value::is_string) {
        reader.history.0.push(Message::user(body.require::<String>("input")?));
    }
    body.objects("input")?.into_iter().try_for_each(|item| reader.item(item))?;
    Ok(reader.history.0)
}

fn forgotten(path: &str, id: &str) -> Error {
    let problem = Problem::new(format!(
        "`{path}` is {}, which was not found: a server keeps only its latest responses, and none made with \
         `store` off",
        quoted(id)
    ));
    Error::invalid(path, problem.remedy("send the whole conversation in `input`"))
}

/// Turns items into messages.
struct Reader<'a> {
    history: History,
    memory: &'a Memory,
    passed_over: &'a mut PassedOver,
    /// The bytes that references have stood for so far.
    referenced: usize,
}

impl Reader<'_> {
    fn item(&mut self, mut item: Object) -> Result<()> {
        let is_bare_id = item.members.len() == 1 && item.members.contains_key("id");
        let implied = if is_bare_id { "item_reference" } else { "message" };
        match item.take::<String>("type")?.as_deref().unwrap_or(implied) {
            "message" => self.message(item)?,
            "item_reference" => self.reference(item)?,
            "reasoning" => {
                let (content, summary) = (texts(item.parts("content")?)?, texts(item.parts("summary")?)?);
                self.history.think(&if content.is_empty() { summary } else { content }.join("\n"));
            }
            "function_call" => {
                self.history.call(
                    item.require("call_id")?,
                    item.require("name")?,
                    item.require("arguments")?,
                );
            }
            "custom_tool_call" => {
                let arguments = json!({"input": item.require::<String>("input")?}).to_string();
                self.history.call(item.require("call_id")?, item.require("name")?, arguments);
            }
            "function_call_output" | "custom_tool_call_output" => {
                let output = match item.members.get("output") {
                    None | Some(Value::String(_) | Value::Array(_)) => {
                        texts(item.parts("output")?)?.join("\n")
                    }
                    Some(other) => other.to_string(),
                };
                self.history.0.push(Message::tool(item.require::<String>("call_id")?, output));
            }
            kind if kind.ends_with("_call") || kind.ends_with("_call_output") || kind.starts_with("mcp_") => {
                self.passed_over.tool_use(kind);
            }
            other => return Err(item.not_text(other)),
        }
        Ok(())
    }

    fn message(&mut self, mut item: Object) -> Result<()> {
        if !item.members.contains_key("content") {
            return Err(item.refusal("has no `content`"));
        }
        let text = texts(item.parts("content")?)?.join("\n");
        match item.require::<String>("role")?.as_str() {
            "user" => self.history.0.push(Message::user(text)),
            "system" | "developer" => self.history.0.push(Message::system(text)),
            "assistant" => self.say(&text),
            other => {
                let fault =
                    format!("has the role {}, not user, assistant, system or developer", quoted(other));
                return Err(item.refusal(&fault));
            }
        }
        Ok(())
    }

    /// Text joins the thinking before it and the calls around it, but two texts in a row are two messages.
    fn say(&mut self, text: &str) {
        let turn = self.history.assistant();
        if turn.content.is_empty() || !turn.tool_calls.is_empty() {
            turn.content.push_str(text);
        } else {
            self.history.0.push(Message::assistant(text));
        }
    }

    fn reference(&mut self, mut item: Object) -> Result<()> {
        let id: String = item.require("id")?;
        let found = ResponseId::parse_item(&id)
            .and_then(|(response, index)| self.memory.get(&response)?.output.get(index).cloned());
        let part = found.ok_or_else(|| forgotten(&item.path_of("id"), &id))?;
        self.referenced += part.text.len();
        if self.referenced > MAX_REFERENCED_BYTES {
            return Err(refusal(
                "input",
                &format!("refers to more than {} MiB of items", MAX_REFERENCED_BYTES >> 20),
            ));
        }
        self.part(&part);
        Ok(())
    }

    fn part(&mut self, Part { kind, text }: &Part) {
        match kind {
            Kind::Reasoning => self.history.think(text),
            Kind::Text => self.say(text),
            Kind::Call { id, name } => self.history.call(id.clone(), name.clone(), text.clone()),
        }
    }
}

fn texts(parts: Vec<Object>) -> Result<Vec<String>> {
    let text = |mut part: Object| match part.require::<String>("type")?.as_str() {
        "text" | "input_text" | "output_text" | "reasoning_text" | "summary_text" => part.require("text"),
        "refusal" => part.require("refusal"),
        other => Err(part.not_text(other)),
    };
    parts.into_iter().map(text).collect()
}

fn read_tools(body: &mut Object, passed_over: &mut PassedOver) -> Result<()> {
    let tools = functions(body.objects("tools")?, passed_over)?;
    body.set("tools", "tools", tools)?;
    if body.members.get("tool_choice").is_some_and(Value::is_string) {
        return Ok(());
    }
    let Some(mut choice) = body.object("tool_choice")? else { return Ok(()) };
    let choice = match choice.require::<String>("type")?.as_str() {
        "function" => named(choice.require("name")?),
        "allowed_tools" => {
            let (mode, tools) = (choice.require::<String>("mode")?, choice.objects("tools")?);
            let allowed = json!({"mode": mode, "tools": functions(tools, passed_over)?});
            json!({"type": "allowed_tools", "allowed_tools": allowed})
        }
        other => {
            let fault = format!(
                "demands a tool of the type {}, but only functions can be called here",
                quoted(other)
            );
            return Err(choice.refusal(&fault));
        }
    };
    body.set("tool_choice", "tool_choice", choice)
}

fn functions(tools: Vec<Object>, passed_over: &mut PassedOver) -> Result<Value> {
    let mut functions = Vec::new();
    for mut tool in tools {
        match tool.require::<String>("type")?.as_str() {
            "function" => functions.push(function(tool, "parameters")?),
            other => passed_over.tool(other),
        }
    }
    Ok(functions.into())
}

fn read_settings(body: &mut Object, passed_over: &mut PassedOver) -> Result<()> {
    body.rename("max_output_tokens", "max_tokens")?;
    // All else that can be included belongs to hosted tools, or is thinking, which is always returned.
    if body
        .take::<Vec<String>>("include")?
        .is_some_and(|it| it.iter().any(|it| it == "message.output_text.logprobs"))
    {
        body.set("logprobs", "include", true.into())?;
    }
    match body.take::<String>("truncation")?.as_deref() {
        Some("auto") => body.set("context_overflow", "truncation", "drop_oldest".into())?,
        None | Some("disabled") => {}
        Some(other) => {
            return Err(refusal("truncation", &format!("is {}, not auto or disabled", quoted(other))));
        }
    }
    for group in ["text", "reasoning"] {
        for (key, value) in body.object(group)?.into_iter().flat_map(|object| object.members) {
            match (group, key.as_str()) {
                ("text", "format") if value == json!({"type": "text"}) => {}
                ("text", "format") => body.set("response_format", "text.format", value)?,
                ("reasoning", "effort") => body.set("reasoning_effort", "reasoning.effort", value)?,
                (_, other) => passed_over.member(group, other),
            }
        }
    }
    Ok(())
}
