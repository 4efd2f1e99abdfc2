//! The body of `/v1/messages`, as a request.

use pellucid_engine::{Message, Result, Role, Tokenizer};
use serde_json::{Map, Value};

use super::MessagesAnswer;
use crate::hosted::PassedOver;
use crate::object::{Object, quoted, refusal};
use crate::turn::{self, History, Turn, function, named};

const HOSTED: [&str; 9] = [
    "cache_control",
    "container",
    "context_management",
    "diagnostics",
    "inference_geo",
    "mcp_servers",
    "speed",
    "user_profile_id",
    "workspace_id",
];

/// Claude Code starts `system` with such a block. It differs in each request, so no prefix would be reused.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

impl Turn<MessagesAnswer> {
    /// Reads the body of a request to `/v1/messages`, or to its `count_tokens`. `model` names who answers.
    ///
    /// # Errors
    /// If a member is missing or has the wrong type, or some content is not text.
    pub fn messages(body: Map<String, Value>, model: &str, tokenizer: &Tokenizer) -> Result<Self> {
        let (mut body, mut passed_over) = (Object::body(body), PassedOver::default());
        passed_over.fields(&mut body.members, &HOSTED);
        let stream = body.take("stream")?.unwrap_or(false);
        let messages = conversation(&mut body, &mut passed_over)?;
        body.rename("stop_sequences", "stop")?;
        read_tools(&mut body, &mut passed_over)?;
        read_thinking(&mut body)?;
        read_output_config(&mut body, &mut passed_over)?;
        let request = turn::request(body, messages, passed_over)?;
        Ok(Self { request, stream, answer: MessagesAnswer::new(model, tokenizer) })
    }
}

fn conversation(body: &mut Object, passed_over: &mut PassedOver) -> Result<Vec<Message>> {
    let mut history = History::default();
    let mut system = texts(body.parts("system")?)?;
    if system.first().is_some_and(|text| text.starts_with(BILLING_HEADER) && !text.contains('\n')) {
        system.remove(0);
        passed_over.field("system[0]");
    }
    if system.iter().any(|text| !text.is_empty()) {
        history.0.push(Message::system(system.join("\n")));
    }

    let messages = body.objects("messages")?;
    if messages.is_empty() {
        return Err(refusal("messages", "is required, with at least one message"));
    }
    for mut message in messages {
        if !message.members.contains_key("content") {
            return Err(message.refusal("has no `content`"));
        }
        let blocks = message.parts("content")?;
        match message.require::<String>("role")?.as_str() {
            "user" => read_user(blocks, &mut history)?,
            "assistant" => read_assistant(blocks, &mut history, passed_over)?,
            "system" => history.0.push(Message::system(texts(blocks)?.join("\n"))),
            other => {
                return Err(
                    message.refusal(&format!("has the role {}, not user or assistant", quoted(other)))
                );
            }
        }
    }

    let mut messages = history.0;
    messages.pop_if(|last| *last == Message::assistant(""));
    let is_prefill = |last: &Message| last.role == Role::Assistant && last.tool_calls.is_empty();
    if messages.last().is_some_and(is_prefill) {
        body.members.entry("continue_final_message").or_insert(true.into());
    }
    Ok(messages)
}

/// Each result of a tool is a message of its own, and the user's words follow them.
fn read_user(blocks: Vec<Object>, history: &mut History) -> Result<()> {
    let is_result = |block: &Object| block.members.get("type").is_some_and(|kind| kind == "tool_result");
    let (results, words): (Vec<_>, Vec<_>) = blocks.into_iter().partition(is_result);
    let speaks = results.is_empty() || !words.is_empty();
    for mut result in results {
        let mut text = texts(result.parts("content")?)?.join("\n");
        // No template has a place for the flag, so the text must say it.
        if result.take("is_error")? == Some(true)
            && !text.get(..5).is_some_and(|it| it.eq_ignore_ascii_case("error"))
        {
            text.insert_str(0, "Error: ");
        }
        history.0.push(Message::tool(result.require::<String>("tool_use_id")?, text));
    }
    if speaks {
        history.0.push(Message::user(texts(words)?.join("\n")));
    }
    Ok(())
}

fn read_assistant(blocks: Vec<Object>, history: &mut History, passed_over: &mut PassedOver) -> Result<()> {
    for mut block in blocks {
        match block.require::<String>("type")?.as_str() {
            "text" => history.assistant().content.push_str(&block.require::<String>("text")?),
            "thinking" => history.think(&block.require::<String>("thinking")?),
            "tool_use" => {
                let input = Value::Object(block.take("input")?.unwrap_or_default());
                history.call(block.require("id")?, block.require("name")?, input.to_string());
            }
            kind if kind == "redacted_thinking"
                || kind.ends_with("_tool_use")
                || kind.ends_with("_tool_result") =>
            {
                passed_over.tool_use(kind);
            }
            other => return Err(block.not_text(other)),
        }
    }
    Ok(())
}

fn texts(blocks: Vec<Object>) -> Result<Vec<String>> {
    blocks.into_iter().map(text).collect()
}

fn text(mut block: Object) -> Result<String> {
    let kind: String = block.require("type")?;
    let content = match kind.as_str() {
        "text" => return block.require("text"),
        "tool_reference" => return block.require("tool_name"),
        "search_result" => [Vec::from_iter(block.take("source")?), texts(block.parts("content")?)?].concat(),
        "document" => {
            let mut source = block.object("source")?.ok_or_else(|| block.refusal("has no `source`"))?;
            match source.require::<String>("type")?.as_str() {
                "text" => vec![source.require("data")?],
                "content" => texts(source.parts("content")?)?,
                other => return Err(source.not_text(other)),
            }
        }
        other => return Err(block.not_text(other)),
    };
    let headings = [block.take::<String>("title")?, block.take("context")?];
    Ok(headings.into_iter().flatten().chain(content).collect::<Vec<_>>().join("\n"))
}

fn read_tools(body: &mut Object, passed_over: &mut PassedOver) -> Result<()> {
    let mut tools = Vec::new();
    for mut tool in body.objects("tools")? {
        match tool.take::<String>("type")?.as_deref() {
            None | Some("custom") => tools.push(function(tool, "input_schema")?),
            Some(kind) => passed_over.tool(kind),
        }
    }
    body.set("tools", "tools", tools.into())?;

    let Some(mut choice) = body.object("tool_choice")? else { return Ok(()) };
    if choice.take("disable_parallel_tool_use")? == Some(true) {
        body.set("parallel_tool_calls", "tool_choice.disable_parallel_tool_use", false.into())?;
    }
    let choice = match choice.require::<String>("type")?.as_str() {
        mode @ ("auto" | "none") => mode.into(),
        "any" => "required".into(),
        "tool" => named(choice.require("name")?),
        other => {
            return Err(
                choice.refusal(&format!("has the type {}, not auto, any, tool or none", quoted(other)))
            );
        }
    };
    body.set("tool_choice", "tool_choice", choice)
}

fn read_thinking(body: &mut Object) -> Result<()> {
    let Some(mut thinking) = body.object("thinking")? else { return Ok(()) };
    if let Some(budget) = thinking.take("budget_tokens")? {
        body.set("reasoning_budget", "thinking.budget_tokens", budget)?;
    }
    body.set("enable_thinking", "thinking", (thinking.require::<String>("type")? != "disabled").into())
}

fn read_output_config(body: &mut Object, passed_over: &mut PassedOver) -> Result<()> {
    // Its name while it was in beta.
    body.rename("output_format", "response_format")?;
    let Some(config) = body.object("output_config")? else { return Ok(()) };
    for (key, value) in config.members {
        match key.as_str() {
            "format" => body.set("response_format", "output_config.format", value)?,
            "effort" => body.set("reasoning_effort", "output_config.effort", value)?,
            other => passed_over.member("output_config", other),
        }
    }
    Ok(())
}
