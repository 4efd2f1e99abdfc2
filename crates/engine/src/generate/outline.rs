//! The sections that a reply may have: thinking, then an answer or tool calls.

use std::sync::Arc;

use pellucid_constraint::{Constraint, Guard, Spec};
use pellucid_text::{Thinking, ToolFormat};

use crate::engine::Shared;
use crate::{Error, ResponseFormat, Result, Settings, Tokenizer, ToolChoice, Warning, WarningCode};

pub(super) const CALL_TAG: &str = "<tool_call>";

/// Where in its outline a reply stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Section {
    /// Inside a thinking block, which no constraint reaches.
    Thought,
    /// An answer in free text.
    Text,
    /// An answer under the request's constraint.
    Form,
    /// The JSON of a tool call.
    Call,
    /// Markup that the engine writes, with this many of its tokens done. It still goes through the sampler,
    /// as the only candidate, so its log-probabilities are true ones.
    Markup(Script, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Script {
    CloseThought,
    OpenCall,
    /// The same, when the model has written the tag itself.
    AfterCallTag,
    CloseCall,
    /// The model may end its turn instead.
    NextCall,
}

/// A constraint, and the fewest tokens that are known to meet it.
#[derive(Clone)]
pub(super) struct Form {
    pub constraint: Arc<Constraint>,
    pub tokens_needed: usize,
}

#[derive(Clone)]
pub(super) struct Thought {
    pub opened_by_prompt: bool,
    /// The tags, where each is one token.
    pub open_token: Option<u32>,
    pub close_token: Option<u32>,
}

#[derive(Clone)]
pub(super) struct Calls {
    pub form: Form,
    /// A model with no format of its own writes bare JSON, as Llama 3 does.
    pub format: ToolFormat,
    pub tag_token: Option<u32>,
    pub required: bool,
    pub several: bool,
}

/// The sections that one request allows. It depends only on the prompt's ids and the settings, so that a
/// replay from those has the same.
#[derive(Clone)]
pub(crate) struct Outline {
    pub(super) thought: Option<Thought>,
    pub(super) answer: Option<Form>,
    pub(super) calls: Option<Calls>,
    /// By [`Script`].
    scripts: [Vec<u32>; 5],
}

impl Section {
    pub fn is_of_a_call(self) -> bool {
        !matches!(self, Self::Thought | Self::Text | Self::Form | Self::Markup(Script::CloseThought, _))
    }
}

impl Outline {
    pub fn new(engine: &Shared, settings: &Settings, prompt: &[u32], guard: &Guard) -> Result<Self> {
        let tokenizer = &engine.tokenizer;
        let compile = |(field, spec): (&str, Spec)| {
            let refusal = |error: pellucid_constraint::Error| Error::invalid(field, error.to_string());
            let constraint = engine.compiler.compile(&spec).map_err(refusal)?;
            // Where the bans leave no valid value, the reply is a dead end at any budget.
            let tokens_needed = guard.tokens_needed(&constraint).map_err(refusal)?.unwrap_or(0);
            Ok(Form { constraint, tokens_needed })
        };
        let answer = answer_spec(settings).map(compile).transpose()?;
        let calls = Calls::new(tokenizer, settings, answer.is_some(), |spec| compile(("tools", spec)))?;
        let thought = Thought::new(tokenizer, settings, prompt);

        let tagged = calls.as_ref().is_some_and(|calls| calls.format == ToolFormat::Hermes);
        let spell = |used: bool, pieces: &[&str]| -> Vec<u32> {
            let text = tokenizer.text();
            let one = |piece: &&str| {
                text.token_id(piece).map_or_else(|| text.encode_exact(piece.as_bytes()), |id| vec![id])
            };
            pieces.iter().filter(|_| used).flat_map(one).collect()
        };
        let scripts = [
            spell(thought.is_some(), &[Thinking::CLOSE]),
            spell(tagged, &[CALL_TAG, "\n"]),
            spell(tagged, &["\n"]),
            spell(tagged, &["\n", "</tool_call>"]),
            spell(tagged, &["\n", CALL_TAG, "\n"]),
        ];
        Ok(Self { thought, answer, calls, scripts })
    }

    pub(super) fn script(&self, script: Script) -> &[u32] {
        &self.scripts[script as usize]
    }

    pub(super) fn requires_call(&self) -> bool {
        self.calls.as_ref().is_some_and(|calls| calls.required)
    }

    pub fn is_constrained(&self) -> bool {
        self.answer.is_some() || self.requires_call()
    }

    pub(super) fn starts_in_thought(&self) -> bool {
        self.thought.as_ref().is_some_and(|thought| thought.opened_by_prompt)
    }

    /// Whether the engine may write the first token itself, which leaves nothing to heal.
    pub fn may_start_with_markup(&self) -> bool {
        self.starts_in_thought() || (self.requires_call() && !self.script(Script::OpenCall).is_empty())
    }

    /// The budget that a reply needs to be valid, if it is JSON.
    pub fn tokens_needed(&self) -> Option<usize> {
        if self.starts_in_thought() { self.needed_to_leave_thought() } else { self.needed_to_answer() }
    }

    pub(super) fn needed_to_leave_thought(&self) -> Option<usize> {
        Some(self.script(Script::CloseThought).len() + self.needed_to_answer()?)
    }

    /// The budget that a call needs after `script`.
    pub(super) fn needed_to_call(&self, script: Script) -> Option<usize> {
        Some(self.script(script).len() + self.calls.as_ref()?.form.tokens_needed)
    }

    fn needed_to_answer(&self) -> Option<usize> {
        if self.requires_call() {
            return self.needed_to_call(Script::OpenCall);
        }
        self.answer.as_ref().filter(|form| form.constraint.is_json()).map(|form| form.tokens_needed)
    }

    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let forms = self.answer.iter().chain(self.calls.iter().map(|calls| &calls.form));
        let messages = forms.flat_map(|form| form.constraint.warnings());
        messages.map(|message| Warning::new(WarningCode::SchemaAnnotation, message))
    }
}

fn answer_spec(settings: &Settings) -> Option<(&'static str, Spec)> {
    let json = match &settings.response_format {
        ResponseFormat::Text => None,
        ResponseFormat::JsonObject => Some(Spec::JsonObject),
        ResponseFormat::JsonSchema(schema) => Some(Spec::JsonSchema(schema.clone())),
    };
    let specs = [
        ("response_format", json),
        ("regex", settings.regex.clone().map(Spec::Regex)),
        ("grammar", settings.grammar.clone().map(Spec::Grammar)),
        ("choice", settings.choice.clone().map(Spec::Choice)),
        ("quote_from", settings.quote_from.clone().map(Spec::QuoteFrom)),
    ];
    specs.into_iter().find_map(|(field, spec)| Some((field, spec?)))
}

impl Thought {
    /// `None` if the reply can hold no thinking.
    fn new(tokenizer: &Tokenizer, settings: &Settings, prompt: &[u32]) -> Option<Self> {
        tokenizer.template().filter(|template| template.thinks && !settings.raw)?;
        let text = tokenizer.text();
        let turn = prompt.rsplit(|&id| text.reply_bytes(id).is_empty()).next().unwrap_or_default();
        let turn = text.decode(turn);
        // Short of a message to continue, only what the template put last counts: users can type tags too.
        let last_at = |tag: &str| match settings.continue_final_message {
            true => turn.rfind(tag),
            false => turn.trim_end().strip_suffix(tag).map(str::len),
        };
        let (opened, closed) = (last_at(Thinking::OPEN), last_at(Thinking::CLOSE));
        (closed.is_none() || opened > closed).then(|| Self {
            opened_by_prompt: opened.is_some(),
            open_token: text.token_id(Thinking::OPEN),
            close_token: text.token_id(Thinking::CLOSE),
        })
    }
}

impl Calls {
    fn new(
        tokenizer: &Tokenizer,
        settings: &Settings,
        answer_is_constrained: bool,
        compile: impl Fn(Spec) -> Result<Form>,
    ) -> Result<Option<Self>> {
        let choice = &settings.tool_choice;
        let offered = settings.tools.iter().filter(|tool| choice.allows(&tool.name));
        let tools: Vec<_> = offered
            .map(|tool| pellucid_constraint::Tool {
                name: tool.name.clone(),
                parameters: tool.parameters.clone(),
            })
            .collect();
        if tools.is_empty() {
            return Ok(None);
        }
        let format = tokenizer.template().filter(|_| !settings.raw).and_then(|template| template.tool_format);
        let tag_token = tokenizer.text().token_id(CALL_TAG).filter(|_| format == Some(ToolFormat::Hermes));
        let problem = match format {
            None => Some("its chat template has no tool calls that can be read"),
            _ if answer_is_constrained && tag_token.is_none() => {
                Some("its calls cannot be told from a constrained answer")
            }
            _ => None,
        };
        if let Some(problem) = problem.filter(|_| !choice.is_forced()) {
            let message = format!(
                "tool_choice \"auto\" cannot be used with this model: {problem}\n  \
                 use \"required\" or name a tool, which work on any model"
            );
            return Err(Error::invalid("tool_choice", message));
        }
        let key = if format == Some(ToolFormat::Llama3) { "parameters" } else { "arguments" };
        Ok(Some(Self {
            form: compile(Spec::ToolCall { tools, arguments_key: key.into() })?,
            format: format.unwrap_or(ToolFormat::Llama3),
            tag_token,
            required: choice.is_forced(),
            several: settings.parallel_tool_calls
                && format == Some(ToolFormat::Hermes)
                && !matches!(choice, ToolChoice::Named(_)),
        }))
    }
}
