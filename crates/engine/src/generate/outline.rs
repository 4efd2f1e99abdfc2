//! The sections that a reply may have, and the markup between them in the model's tokens.

use pellucid_constraint::{Compiler, Constraint, Guard};
use pellucid_text::{Dialect, Markup, Thinking, ThinkingSyntax};

use super::forms::{Calls, Form, Forms};
use crate::{Result, Settings, Tokenizer, Warning, WarningCode};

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
    OpenAnswer,
    OpenCall,
    OpenCallAlso,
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
    scripts: [Spelling; 7],
}

impl Section {
    pub fn is_of_a_call(self) -> bool {
        matches!(
            self,
            Self::Call
                | Self::Markup(
                    Script::OpenCall | Script::OpenCallAlso | Script::CloseCall | Script::NextCall,
                    _
                )
        )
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
        let template = tokenizer.template().filter(|_| !settings.raw);
        let dialect =
            template.map_or(Dialect::GENERIC, |template| template.dialect(settings.dialect.as_deref()));
        let Dialect { thinking, calls: syntax, .. } = dialect;
        let forms = Forms { tokenizer: tokenizer.text(), compiler, settings, guard };
        let (answer, calls) = (forms.answer()?, forms.calls(syntax)?);
        let thinks = template.is_some_and(|template| template.jinja.thinks(thinking));
        let thought = if thinks { opens_thought(tokenizer, thinking, settings, prompt) } else { None };

        let spell = |used: bool, markup: Markup| Spelling::new(tokenizer, if used { markup } else { &[] });
        let scripts = [
            spell(thought.is_some(), thinking.open),
            spell(thought.is_some(), thinking.close),
            spell(thought.is_some(), thinking.open_answer),
            spell(calls.is_some(), syntax.open),
            spell(calls.is_some(), syntax.open_also),
            spell(calls.is_some(), syntax.close),
            spell(calls.is_some(), syntax.next.unwrap_or_default()),
        ];
        Ok(Self { dialect, thought, answer, calls, scripts })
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

    /// Whether each part of the reply starts with a header. If not, the model starts with text, or with a tag.
    pub(super) fn has_headers(&self) -> bool {
        !self.script(Script::OpenAnswer).tokens.is_empty()
    }

    /// The tag by which the model starts `script` in the middle of its text, or nothing.
    pub(super) fn tag(&self, script: Script) -> &'static str {
        if self.has_headers() && script != Script::CloseThought { "" } else { self.script(script).tag }
    }

    pub fn is_constrained(&self) -> bool {
        self.answer.is_some() || self.requires_call()
    }

    /// What its answer and its calls are held to.
    pub(super) fn constraints(&self) -> impl Iterator<Item = &Constraint> {
        self.answer.iter().chain(self.calls.iter().map(|calls| &calls.form)).map(|form| &*form.constraint)
    }

    pub(super) fn starts_in_thought(&self) -> bool {
        self.thought == Some(true)
    }

    /// Whether the engine may write the first token itself, which leaves nothing to heal.
    pub fn may_start_with_markup(&self) -> bool {
        self.starts_in_thought()
            || self.has_headers()
            || if self.has_bare_calls() { self.answer.is_some() } else { self.requires_call() }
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
        let json = self.answer.as_ref().filter(|form| form.constraint.is_json())?;
        Some(self.script(Script::OpenAnswer).tokens.len() + json.tokens_needed)
    }

    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let of_tools = self.calls.iter().flat_map(|calls| &calls.warnings);
        let messages = of_tools.chain(self.constraints().flat_map(Constraint::warnings));
        let generic = (self.dialect == Dialect::GENERIC && self.calls.is_some() && !self.requires_call()).then(|| {
            let message = "the chat template has no known way to call tools, so the prompt asks for calls as \
                           JSON; a model that was trained to use tools chooses better when to call";
            Warning::new(WarningCode::GenericDialect, message)
        });
        messages.map(|message| Warning::new(WarningCode::SchemaAnnotation, message)).chain(generic)
    }
}

/// Whether the prompt ends inside a thinking block, or `None` if it has closed one, so that the reply has none.
fn opens_thought(
    tokenizer: &Tokenizer,
    syntax: &ThinkingSyntax,
    settings: &Settings,
    prompt: &[u32],
) -> Option<bool> {
    if !syntax.open_answer.is_empty() {
        return (!settings.continue_final_message).then_some(false);
    }
    let text = tokenizer.text();
    let is_tag =
        |id| [syntax.open[0], syntax.close[0]].iter().any(|tag| text.token_bytes(id) == tag.as_bytes());
    let turn = prompt.rsplit(|&id| text.reply_bytes(id).is_empty() && !is_tag(id)).next().unwrap_or_default();
    let turn = text.decode(turn);
    // Short of a message to continue, only what the template put last counts: users can type tags too.
    let last_at = |markup: Markup| match settings.continue_final_message {
        true => turn.rfind(markup[0]),
        false => turn.trim_end().strip_suffix(markup.concat().trim_end()).map(str::len),
    };
    let (opened, closed) = (last_at(syntax.open), last_at(syntax.close));
    (closed.is_none() || opened > closed).then_some(opened.is_some())
}
