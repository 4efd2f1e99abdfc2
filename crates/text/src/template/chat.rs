use std::ops::Range;

use pellucid_checkpoint::Checkpoint;
use regex::Captures;
use serde_json::{Map, Value, json};

use super::Prompt;
use super::jinja::Jinja;
use super::mask::TAG;
use super::origin::{Input, Traced};
use crate::{Dialect, Error, Result, ThinkingSyntax, Tokenizer};

/// Marks where a message that is to be continued ends. Its space shows whether the template trims.
const END_MARK: &str = "PELLUCID_CONTINUES_HERE ";

/// A conversation to render.
#[derive(Clone, Copy, Debug)]
pub struct Chat<'a> {
    /// In OpenAI's shape, with each `content` a string or null.
    pub messages: &'a [Value],
    /// For each message, the bytes of its content that are our own markup, and so may be control tokens.
    pub markup: &'a [Vec<Range<usize>>],
    /// In OpenAI's shape.
    pub tools: &'a [Value],
    /// Further variables for the template, such as `enable_thinking`.
    pub kwargs: Option<&'a Map<String, Value>>,
    /// Open a turn for the model after the last message. This is the default.
    pub add_generation_prompt: bool,
    /// Stop at the end of the last message's content instead, so that the model carries it on.
    pub continue_final_message: bool,
    /// A rendering that is [far past](Tokenizer::refuse_far_past) this many tokens is refused, not encoded.
    pub most_tokens: usize,
}

impl Default for Chat<'_> {
    fn default() -> Self {
        Self {
            messages: &[],
            markup: &[],
            tools: &[],
            kwargs: None,
            add_generation_prompt: true,
            continue_final_message: false,
            most_tokens: usize::MAX,
        }
    }
}

/// A model's chat template. It renders what transformers' `apply_chat_template` does, byte for byte.
#[derive(Debug)]
pub struct ChatTemplate {
    default: Variant,
    /// Some models keep a second template for conversations with tools.
    tool_use: Option<Variant>,
    /// `bos_token` and its like.
    tokens: Map<String, Value>,
    supports_tools: bool,
}

#[derive(Debug)]
struct Variant {
    source: String,
    template: Traced,
}

impl ChatTemplate {
    /// Reads a checkpoint's template, if it has one: from GGUF metadata, `chat_template.jinja`, or
    /// `tokenizer_config.json`, where it is a string or a list of named templates.
    pub fn load(checkpoint: &Checkpoint, tokenizer: &Tokenizer) -> Result<Option<Self>> {
        let (default, tool_use) = sources(checkpoint)?;
        let Some(default) = default.as_ref().or(tool_use.as_ref()) else { return Ok(None) };
        Self::with_variant(default, tool_use.as_deref(), tokenizer).map(Some)
    }

    /// Compiles `source`, for a model with this tokenizer.
    pub fn new(source: &str, tokenizer: &Tokenizer) -> Result<Self> {
        Self::with_variant(source, None, tokenizer)
    }

    fn with_variant(source: &str, tool_use: Option<&str>, tokenizer: &Tokenizer) -> Result<Self> {
        let tokens = tokenizer.named_tokens().map(|(name, text)| (name.into(), text.into())).collect();
        let (default, tool_use) = (Variant::new(source)?, tool_use.map(Variant::new).transpose()?);
        let template = Self { default, tool_use, tokens, supports_tools: false };
        let supports_tools = template.probe("probe_for_tools", &[]).contains("probe_for_tools");
        Ok(Self { supports_tools, ..template })
    }

    /// The Jinja that renders a conversation without tools.
    pub fn source(&self) -> &str {
        &self.default.source
    }

    /// Whether the template shows the model the tools that it is given.
    pub fn supports_tools(&self) -> bool {
        self.supports_tools
    }

    /// The dialect in which the template writes a call, if that is a known one.
    pub fn dialect(&self) -> Option<&'static Dialect> {
        let function = json!({"name": "probe", "arguments": r#"{"key": "value"}"#});
        let call = json!({"id": "a1b2c3d4e", "type": "function", "function": function});
        let turns = [
            json!({"role": "assistant", "content": null, "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": call["id"], "name": "probe", "content": "Done"}),
        ];
        self.legacy_dialect().or_else(|| Dialect::of_probe(&self.probe("probe", &turns)))
    }

    /// The dialect that release 0.1 found, which knew only Hermes and Llama 3.
    pub fn legacy_dialect(&self) -> Option<&'static Dialect> {
        Dialect::legacy(&self.variant(true).source).filter(|_| self.supports_tools)
    }

    /// What the template makes of a question and then `turns`, with one tool on offer. Nothing, if it fails.
    fn probe(&self, tool: &str, turns: &[Value]) -> String {
        let parameters = json!({"type": "object", "properties": {}, "required": []});
        let function = json!({"name": tool, "description": "", "parameters": parameters});
        let tools = [json!({"type": "function", "function": function})];
        let messages = [&[json!({"role": "user", "content": "Hi"})], turns].concat();
        let chat = Chat { messages: &messages, tools: &tools, ..Chat::default() };
        self.render_text(&chat).map(|(text, _)| text).unwrap_or_default()
    }

    /// Whether the template knows of thinking that is marked this way, so that replies may have it.
    pub fn thinks(&self, syntax: &ThinkingSyntax) -> bool {
        [syntax.open[0], syntax.close[0]].iter().any(|tag| self.source().contains(tag))
    }

    /// Renders and encodes a conversation. As in transformers, BOS is left to the template.
    pub fn render(&self, chat: &Chat, tokenizer: &Tokenizer) -> Result<Prompt> {
        let (text, user) = self.render_text(chat)?;
        tokenizer.refuse_far_past(&text, chat.most_tokens)?;
        let input = Input { user: &user, own: &self.tokens, markup: chat.markup };
        let mut prompt = self.variant(!chat.tools.is_empty()).template.trace(&input, text, tokenizer)?;
        if chat.continue_final_message {
            prompt.truncate(end_of_final_message(&prompt.text)?);
        }
        prompt.encode(tokenizer, false);
        Ok(prompt)
    }

    /// The text, and the variables of the user's that gave it.
    pub(super) fn render_text(&self, chat: &Chat) -> Result<(String, Map<String, Value>)> {
        let variant = self.variant(!chat.tools.is_empty());
        let render = |absent: Option<Value>| {
            let user = variables(chat, variant.source.contains("developer"), absent)?;
            let all = self.tokens.clone().into_iter().chain(user.clone()).collect();
            Ok((variant.template.render(&all)?, user))
        };
        // transformers leaves a null `content` out, but some templates need the null, and others a string.
        render(None).or_else(|error| {
            if chat.messages.iter().all(|message| !message["content"].is_null()) {
                return Err(error);
            }
            render(Some(Value::Null)).or_else(|_| render(Some("".into())))
        })
    }

    fn variant(&self, has_tools: bool) -> &Variant {
        self.tool_use.as_ref().filter(|_| has_tools).unwrap_or(&self.default)
    }
}

impl Variant {
    fn new(source: &str) -> Result<Self> {
        let source = source.replace("\r\n", "\n").replace('\r', "\n");
        // `{% generation %}` marks text for training, and otherwise only opens a scope.
        let jinja = TAG.replace_all(&source, |tag: &Captures| {
            let statement = tag[0].strip_prefix("{%").unwrap_or_default();
            match statement.trim_matches(|character: char| !character.is_alphabetic()) {
                "generation" | "endgeneration" => tag[0].replace("generation", "with"),
                _ => tag[0].to_owned(),
            }
        });
        let compile = |source: String, masked| {
            Jinja::compile("chat template", source, masked, |_, syntax| {
                syntax.trim_blocks(true).lstrip_blocks(true);
            })
        };
        Ok(Self { template: Traced::new(&jinja, compile)?, source })
    }
}

/// The default template and the one for tools.
fn sources(checkpoint: &Checkpoint) -> Result<(Option<String>, Option<String>)> {
    if let Some(metadata) = checkpoint.gguf() {
        let source = |key| metadata.get::<&str>(key).map(|source| source.map(str::to_owned));
        return Ok((source("tokenizer.chat_template")?, source("tokenizer.chat_template.tool_use")?));
    }
    if let Some(default) = checkpoint.text("chat_template.jinja")? {
        return Ok((Some(default), checkpoint.text("additional_chat_templates/tool_use.jinja")?));
    }
    let config = checkpoint.json("tokenizer_config.json")?.unwrap_or_default();
    let source = |template: &Value| template.as_str().map(str::to_owned);
    match &config["chat_template"] {
        Value::Array(templates) => {
            let named =
                |name| source(&templates.iter().find(|template| template["name"] == name)?["template"]);
            Ok((named("default"), named("tool_use")))
        }
        template => Ok((source(template), None)),
    }
}

/// The variables that come from the user. `absent` stands for a `content` that is null or missing.
fn variables(chat: &Chat, knows_developer: bool, absent: Option<Value>) -> Result<Map<String, Value>> {
    let mut messages: Vec<Value> = chat
        .messages
        .iter()
        .map(|message| prepare(message, knows_developer, absent.as_ref()).into())
        .collect();
    let last = messages.last_mut().ok_or_else(|| Error::Render("there are no messages".into()))?;
    if chat.continue_final_message {
        last["content"] = format!("{}{END_MARK}", final_content(chat.messages)?).into();
    }
    let mut variables = chat.kwargs.cloned().unwrap_or_default();
    variables.entry("documents").or_insert(Value::Null);
    let tools = if chat.tools.is_empty() { Value::Null } else { chat.tools.into() };
    let opens_turn = chat.add_generation_prompt && !chat.continue_final_message;
    for (name, value) in
        [("messages", messages.into()), ("tools", tools), ("add_generation_prompt", opens_turn.into())]
    {
        if variables.insert(name.into(), value).is_some() {
            return Err(Error::Render(format!(
                "`chat_template_kwargs` cannot set `{name}`, which the request decides"
            )));
        }
    }
    Ok(variables)
}

/// One of OpenAI's messages, as templates expect it.
fn prepare(message: &Value, knows_developer: bool, absent: Option<&Value>) -> Map<String, Value> {
    let mut fields = message.as_object().cloned().unwrap_or_default();
    fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    if let Some(absent) = absent {
        fields.entry("content").or_insert_with(|| absent.clone());
    }
    if message["role"] == "developer" && !knows_developer {
        fields.insert("role".into(), "system".into());
    }
    if let Some(thought) =
        ["reasoning_content", "thinking", "reasoning"].iter().find_map(|&name| fields.get(name))
    {
        let thought = thought.clone();
        fields.entry("thinking").or_insert_with(|| thought.clone());
        fields.insert("reasoning_content".into(), thought);
    }
    let calls = fields.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for arguments in calls.filter_map(|call| call.pointer_mut("/function/arguments")) {
        let json = arguments.as_str().map(|json| if json.trim().is_empty() { "{}" } else { json });
        if let Some(Ok(object @ Value::Object(_))) = json.map(serde_json::from_str) {
            *arguments = object;
        }
    }
    fields
}

fn final_content(messages: &[Value]) -> Result<&str> {
    let content = messages.last().and_then(|message| message["content"].as_str());
    content.ok_or_else(|| Error::Render("`continue_final_message` needs a last message with content".into()))
}

fn end_of_final_message(text: &str) -> Result<usize> {
    let Some(end) = text.rfind(END_MARK.trim_end()) else {
        let problem =
            "the chat template leaves out the last message, so `continue_final_message` cannot continue it";
        return Err(Error::Render(problem.into()));
    };
    Ok(if text[end..].starts_with(END_MARK) { end } else { text[..end].trim_end().len() })
}
