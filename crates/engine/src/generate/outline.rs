//! The sections that a reply may have, and the markup between them in the model's tokens.

use std::sync::Arc;

use pellucid_constraint::{Compiler, Constraint, Guard, Options, Spec};
use pellucid_problem::Problem;
use pellucid_text::{Dialect, Markup, Thinking, ThinkingSyntax};

use crate::{Error, ResponseFormat, Result, Settings, Tokenizer, ToolChoice, Warning, WarningCode};

/// Where in its outline a reply stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Section {
    /// Inside a thinking block, which no constraint reaches.
    Thought,
    /// An answer in free text.
    Text,
    /// An answer under the request's constraint.
    Form,
    /// The name and arguments of a tool call.
    Call,
    /// Markup that the engine writes, with this many of its tokens done. It still goes through the sampler,
    /// as the only candidate, so its log-probabilities are true ones.
    Markup(Script, usize),
}

/// Which of a dialect's pieces of markup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Script {
    OpenThought,
    CloseThought,
    OpenCall,
    CloseCall,
    /// The model may end its turn instead.
    NextCall,
}

/// A piece of markup in tokens.
#[derive(Clone, Default)]
pub(super) struct Spelling {
    pub tokens: Vec<u32>,
    /// Its first piece, by which the model can start it. The engine writes the rest.
    pub tag: &'static str,
    pub tag_len: usize,
}

/// A constraint, and the fewest tokens that are known to meet it.
#[derive(Clone)]
pub(super) struct Form {
    pub constraint: Arc<Constraint>,
    pub tokens_needed: usize,
}

#[derive(Clone)]
pub(super) struct Calls {
    pub form: Form,
    pub required: bool,
    pub several: bool,
}

/// The sections that one request allows. It depends only on the prompt's ids and the settings, so that a
/// replay from those has the same.
#[derive(Clone)]
pub(crate) struct Outline {
    dialect: &'static Dialect,
    /// If the reply can hold thinking, whether the prompt has opened it.
    thought: Option<bool>,
    pub(super) answer: Option<Form>,
    pub(super) calls: Option<Calls>,
    /// By [`Script`]. Those that this request has no use for are empty.
    scripts: [Spelling; 5],
    /// What could not be enforced of the tools' schemas.
    tool_warnings: Vec<String>,
}

impl Section {
    pub fn is_of_a_call(self) -> bool {
        matches!(self, Self::Call | Self::Markup(Script::OpenCall | Script::CloseCall | Script::NextCall, _))
    }
}

impl Spelling {
    fn new(tokenizer: &Tokenizer, markup: Markup) -> Self {
        let text = tokenizer.text();
        let spell = |piece: &&str| {
            text.token_id(piece).map_or_else(|| text.encode_exact(piece.as_bytes()), |id| vec![id])
        };
        let tag = markup.first().copied().unwrap_or_default();
        let tag_len = markup.first().map_or(0, |tag| spell(tag).len());
        Self { tokens: markup.iter().flat_map(spell).collect(), tag, tag_len }
    }

    /// The tag, if it is one token.
    pub fn tag_token(&self) -> Option<u32> {
        (self.tag_len == 1).then(|| self.tokens[0])
    }
}

impl Outline {
    pub fn new(
        tokenizer: &Tokenizer,
        compiler: &Compiler,
        settings: &Settings,
        prompt: &[u32],
        guard: &Guard,
    ) -> Result<Self> {
        let compile = |(field, spec): (&str, Spec)| -> Result<Form> {
            let refusal = |error| refusal(field, error);
            let options = Options { extra_keys: settings.extra_keys };
            let constraint = compiler.compile_with(&spec, options).map_err(refusal)?;
            // Where the bans leave no valid value, the reply is a dead end at any budget.
            let tokens_needed = guard.tokens_needed(&constraint).map_err(refusal)?.unwrap_or(0);
            Ok(Form { constraint, tokens_needed })
        };
        let template = tokenizer.template().filter(|_| !settings.raw);
        let dialect = template.map_or(Dialect::GENERIC, |template| template.dialect);
        let Dialect { thinking, calls: syntax, .. } = dialect;

        let answer = answer_spec(settings).map(compile).transpose()?;
        let (spec, tool_warnings) = call_spec(settings, dialect, compiler)?;
        if spec.is_some() && !settings.tool_choice.is_forced() {
            check_model_can_choose(tokenizer, dialect, answer.is_some())?;
        }
        let calls = spec.map(|spec| compile(("tools", spec))).transpose()?.map(|form| Calls {
            form,
            required: settings.tool_choice.is_forced(),
            several: settings.parallel_tool_calls
                && syntax.next.is_some()
                && !matches!(settings.tool_choice, ToolChoice::Named(_)),
        });
        let thinks = template.is_some_and(|template| template.thinks);
        let thought = if thinks { opens_thought(tokenizer, thinking, settings, prompt) } else { None };

        let spell = |used: bool, markup: Markup| Spelling::new(tokenizer, if used { markup } else { &[] });
        let scripts = [
            spell(thought.is_some(), thinking.open),
            spell(thought.is_some(), thinking.close),
            spell(calls.is_some(), syntax.open),
            spell(calls.is_some(), syntax.close),
            spell(calls.is_some(), syntax.next.unwrap_or_default()),
        ];
        Ok(Self { dialect, thought, answer, calls, scripts, tool_warnings })
    }

    pub(super) fn script(&self, script: Script) -> &Spelling {
        &self.scripts[script as usize]
    }

    /// What tells a reply's thinking from its answer.
    pub(super) fn thinking(&self) -> Thinking {
        self.thought.map_or_else(Thinking::none, |opened| Thinking::new(&self.dialect.thinking, opened))
    }

    pub(super) fn requires_call(&self) -> bool {
        self.calls.as_ref().is_some_and(|calls| calls.required)
    }

    /// Whether a call has no tag, and is known by its opening brace.
    pub(super) fn has_bare_calls(&self) -> bool {
        self.calls.is_some() && self.dialect.calls.open.is_empty()
    }

    pub fn is_constrained(&self) -> bool {
        self.answer.is_some() || self.requires_call()
    }

    pub(super) fn starts_in_thought(&self) -> bool {
        self.thought == Some(true)
    }

    /// Whether the engine may write the first token itself, which leaves nothing to heal.
    pub fn may_start_with_markup(&self) -> bool {
        self.starts_in_thought() || (self.requires_call() && !self.has_bare_calls())
    }

    /// The budget that a reply needs to be valid, if it is JSON.
    pub fn tokens_needed(&self) -> Option<usize> {
        if self.starts_in_thought() { self.needed_to_leave_thought() } else { self.needed_to_answer() }
    }

    pub(super) fn needed_to_leave_thought(&self) -> Option<usize> {
        Some(self.script(Script::CloseThought).tokens.len() + self.needed_to_answer()?)
    }

    /// The budget that a call needs, with the `script` that leads to it.
    pub(super) fn needed_to_call(&self, script: Script) -> Option<usize> {
        Some(self.script(script).tokens.len() + self.calls.as_ref()?.form.tokens_needed)
    }

    fn needed_to_answer(&self) -> Option<usize> {
        if self.requires_call() {
            return self.needed_to_call(Script::OpenCall);
        }
        self.answer.as_ref().filter(|form| form.constraint.is_json()).map(|form| form.tokens_needed)
    }

    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let forms = self.answer.iter().chain(self.calls.iter().map(|calls| &calls.form));
        let messages = self.tool_warnings.iter().chain(forms.flat_map(|form| form.constraint.warnings()));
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

/// What a call has to be, if there are tools, and the warnings about their schemas.
fn call_spec(
    settings: &Settings,
    dialect: &Dialect,
    compiler: &Compiler,
) -> Result<(Option<Spec>, Vec<String>)> {
    let (mut tools, mut warnings) = (Vec::new(), Vec::new());
    for offered in settings.tools.iter().filter(|tool| settings.tool_choice.allows(&tool.name)) {
        let tool =
            pellucid_constraint::Tool { name: offered.name.clone(), parameters: offered.parameters.clone() };
        let is_strict = offered.definition["function"]["strict"] == true;
        let enforced = compiler.tool_schema(&tool, is_strict).map_err(|error| refusal("tools", error))?;
        warnings.extend_from_slice(&enforced.warnings);
        tools.push(pellucid_constraint::Tool { parameters: enforced.schema.clone(), ..tool });
    }
    let arguments_key = dialect.calls.arguments_key.into();
    Ok(((!tools.is_empty()).then_some(Spec::ToolCall { tools, arguments_key }), warnings))
}

/// A failure, such as having no memory for a thread, is not the request's fault.
fn refusal(field: &str, error: pellucid_constraint::Error) -> Error {
    match error {
        pellucid_constraint::Error::Failed(_) => error.into(),
        _ => Error::invalid(field, error),
    }
}

fn check_model_can_choose(tokenizer: &Tokenizer, dialect: &Dialect, is_constrained: bool) -> Result<()> {
    let problem = if dialect == Dialect::GENERIC {
        "its chat template has no tool calls that can be read"
    } else if is_constrained && Spelling::new(tokenizer, dialect.calls.open).tag_token().is_none() {
        "its calls cannot be told from a constrained answer"
    } else {
        return Ok(());
    };
    let problem = Problem::new(format!("`tool_choice` \"auto\" cannot be used with this model: {problem}"));
    Err(Error::invalid(
        "tool_choice",
        problem.remedy("use \"required\" or name a tool, which work on any model"),
    ))
}

/// Whether the prompt ends inside a thinking block, or `None` if it has closed one, so that the reply has none.
fn opens_thought(
    tokenizer: &Tokenizer,
    syntax: &ThinkingSyntax,
    settings: &Settings,
    prompt: &[u32],
) -> Option<bool> {
    let text = tokenizer.text();
    let turn = prompt.rsplit(|&id| text.reply_bytes(id).is_empty()).next().unwrap_or_default();
    let turn = text.decode(turn);
    // Short of a message to continue, only what the template put last counts: users can type tags too.
    let last_at = |markup: Markup| match settings.continue_final_message {
        true => turn.rfind(markup[0]),
        false => turn.trim_end().strip_suffix(markup.concat().trim_end()).map(str::len),
    };
    let (opened, closed) = (last_at(syntax.open), last_at(syntax.close));
    (closed.is_none() || opened > closed).then_some(opened.is_some())
}
