//! From a request's input to the tokens that the model is given.

use std::ops::Range;

use pellucid_problem::{Problem, grouped};
use pellucid_text::{Calling, Chat, Repair};
use serde_json::{Map, Value};

use crate::request::{ModelDefaults, Resolved};
use crate::runtime::common_prefix;
use crate::tokenizer::Template;
use crate::{ContextOverflow, Error, ErrorKind, Input, Message, Request, Result, Role, Settings, Tokenizer};

/// Exactly what a model is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prompt {
    /// The text, with the chat template applied.
    pub text: String,
    /// Its tokens. Tokenizing `text` again can give others, because that parses what a user typed.
    pub token_ids: Vec<u32>,
    /// The bytes of `text` that are real control tokens, in order.
    pub control_ranges: Vec<Range<usize>>,
    /// The bytes of `text` that came from the request, in order; the template added the rest.
    pub user_ranges: Vec<Range<usize>>,
    /// What it took to fit the conversation to the template.
    pub(crate) repairs: Vec<Repair>,
}

/// What a rendering depends on besides the request.
#[derive(Clone, Copy)]
struct Manner {
    /// Whether a conversation ends by opening the model's turn.
    opens_turn: bool,
    /// A text that is far past this many tokens is refused before all of it is tokenized.
    most_tokens: usize,
}

impl Manner {
    const WHOLE: Self = Self { opens_turn: true, most_tokens: usize::MAX };

    fn within(context: usize) -> Self {
        Self { most_tokens: context, ..Self::WHOLE }
    }
}

impl Tokenizer {
    /// The prompt that a request would give the model, however long it is.
    ///
    /// # Errors
    /// If the request is invalid, or the chat template refuses it.
    pub fn prompt(&self, request: &Request) -> Result<Prompt> {
        self.prompt_in(Manner::WHOLE, request)
    }

    /// As [`prompt`](Self::prompt), but a conversation ends with its last message, and no turn is opened for
    /// the model. This is transformers' `add_generation_prompt=False`.
    ///
    /// # Errors
    /// If the request is invalid, or the chat template refuses it.
    pub fn prompt_without_turn(&self, request: &Request) -> Result<Prompt> {
        self.prompt_in(Manner { opens_turn: false, ..Manner::WHOLE }, request)
    }

    /// The prompt, unless its text is far past `context`.
    pub(crate) fn prompt_within(&self, context: usize, request: &Request) -> Result<Prompt> {
        self.prompt_in(Manner::within(context), request)
    }

    fn prompt_in(&self, manner: Manner, request: &Request) -> Result<Prompt> {
        let Resolved { input, settings, .. } = self.resolve(request.clone(), &self.defaults())?;
        self.render_in(manner, &input, &settings)
    }

    /// Resolves a request that will generate nothing, so no limit on the size of a reply applies.
    pub(crate) fn resolve(&self, request: Request, defaults: &ModelDefaults) -> Result<Resolved> {
        request.min_tokens(0).max_tokens(1).resolve(defaults)
    }

    pub(crate) fn render(&self, input: &Input, settings: &Settings) -> Result<Prompt> {
        self.render_in(Manner::WHOLE, input, settings)
    }

    fn render_in(&self, manner: Manner, input: &Input, settings: &Settings) -> Result<Prompt> {
        match (input, self.template()) {
            (Input::Messages(messages), Some(template)) => {
                self.render_chat(manner, template, messages, settings)
            }
            (Input::Messages(_), None) => Err(Error::invalid("messages", "this model has no chat template")),
            (Input::Tokens(ids), _) => Ok(self.prompt_of(ids.clone())),
            (Input::Text(text), _) => {
                self.text().refuse_far_past(text, manner.most_tokens)?;
                let mut ids = self.tokenize(text);
                if ids.is_empty() {
                    // Nothing to continue means the start of a document.
                    ids.extend(self.text().bos());
                }
                Ok(self.prompt_of(ids))
            }
        }
    }

    /// Renders the input within the context. Returns how many tokens `drop_oldest` took to get there.
    pub(crate) fn fit(&self, input: &Input, settings: &mut Settings) -> Result<(Prompt, usize)> {
        let whole = match settings.context_overflow {
            ContextOverflow::Error => self.render_in(Manner::within(settings.context), input, settings)?,
            ContextOverflow::DropOldest => self.render(input, settings)?,
        };
        let (length, context) = (whole.token_ids.len(), settings.context);
        let fits = length + usize::from(settings.max_tokens != Some(0)) <= context;
        if length == 0 {
            return Err(Error::invalid(
                "prompt",
                Problem::new("the prompt is empty").remedy("give at least one token"),
            ));
        }
        if settings.context_overflow == ContextOverflow::Error {
            let way_out = "shorten it, or set `context_overflow` to drop_oldest";
            return if fits { Ok((whole, 0)) } else { Err(too_long("the prompt", length, context, way_out)) };
        }

        let keep = settings.context_keep.unwrap_or_else(|| self.system_length(input, settings, &whole));
        settings.context_keep = Some(keep);
        if keep.saturating_add(2) > context {
            let (what, way_out) = ("the part that is never dropped", "shorten the system prompt");
            return Err(too_long(what, keep, context, &format!("{way_out}, or lower `context_keep`")));
        }
        if fits {
            return Ok((whole, 0));
        }
        let room_for_reply = settings.max_tokens.unwrap_or(usize::MAX).min((context - keep) / 4).max(1);
        let target = context - room_for_reply;
        let mut prompt = match input {
            Input::Messages(messages) => self.drop_turns(messages, settings, target)?.unwrap_or(whole),
            _ => whole,
        };
        if prompt.token_ids.len() >= context {
            prompt.token_ids.drain(keep..keep + prompt.token_ids.len() - target);
            prompt = Prompt { repairs: prompt.repairs, ..self.prompt_of(prompt.token_ids) };
        }
        let dropped = length.saturating_sub(prompt.token_ids.len());
        Ok((prompt, dropped))
    }

    /// The longest ending of the conversation that starts with a user's turn and has at most `target`
    /// tokens, or else the shortest. `None` if there is no turn to drop.
    fn drop_turns(&self, messages: &[Message], settings: &Settings, target: usize) -> Result<Option<Prompt>> {
        let (system, turns) = messages.split_at(system_count(messages));
        let starts: Vec<_> = (1..turns.len()).filter(|&index| turns[index].role == Role::User).collect();
        let from = |start: usize| self.render(&Input::Messages([system, &turns[start..]].concat()), settings);
        let first_fit =
            starts.partition_point(|&start| from(start).is_ok_and(|prompt| prompt.token_ids.len() > target));
        starts.get(first_fit).or(starts.last()).map(|&start| from(start)).transpose()
    }

    /// How many tokens come before the first turn: BOS, the system prompt and the tools.
    fn system_length(&self, input: &Input, settings: &Settings, whole: &Prompt) -> usize {
        let Input::Messages(messages) = input else {
            return usize::from(whole.token_ids.first().copied() == self.text().bos());
        };
        // Templates put the system prompt in many places; it ends where another first turn would differ.
        let settings = Settings { continue_final_message: false, ..settings.clone() };
        let shared_with = |text: &str| {
            let probe = [&messages[..system_count(messages)], &[Message::user(text)]].concat();
            let probe = self.render(&Input::Messages(probe), &settings).unwrap_or_default();
            common_prefix(&probe.token_ids, &whole.token_ids)
        };
        shared_with("a").min(shared_with("1"))
    }

    fn render_chat(
        &self,
        manner: Manner,
        template: &Template,
        messages: &[Message],
        settings: &Settings,
    ) -> Result<Prompt> {
        let tools: Vec<_> = settings.tools.iter().map(|tool| tool.definition.clone()).collect();
        let offered: Vec<_> = settings.offered_tools().map(|tool| tool.definition.clone()).collect();
        let calling = match settings.tool_choice.is_forced() {
            true => Calling::Required(&offered),
            false if offered.is_empty() => Calling::Never,
            false => Calling::Optional(&tools),
        };
        let messages: Vec<_> = messages.iter().map(Message::to_json).collect();
        let chat = Chat {
            messages: &messages,
            tools: &tools,
            kwargs: Some(&template_variables(settings)),
            continue_final_message: settings.continue_final_message,
            add_generation_prompt: manner.opens_turn,
            most_tokens: manner.most_tokens,
            ..Chat::default()
        };
        let dialect = template.dialect(settings.dialect.as_deref());
        let (pellucid_text::Prompt { text, ids, control_ranges, user_ranges }, repairs) =
            template.jinja.render_fitted(&chat, dialect, calling, self.text())?;
        Ok(Prompt { text, token_ids: ids, control_ranges, user_ranges, repairs })
    }

    fn prompt_of(&self, token_ids: Vec<u32>) -> Prompt {
        let mut prompt = Prompt::default();
        for run in token_ids.chunk_by(|&a, &b| !self.is_special(a) && !self.is_special(b)) {
            let start = prompt.text.len();
            prompt.text += &self.text().decode(run);
            if self.is_special(run[0]) {
                prompt.control_ranges.push(start..prompt.text.len());
            }
        }
        prompt.user_ranges.push(0..prompt.text.len());
        Prompt { token_ids, ..prompt }
    }
}

fn system_count(messages: &[Message]) -> usize {
    messages.iter().take_while(|message| message.role == Role::System).count()
}

/// The request's variables for the template.
fn template_variables(settings: &Settings) -> Map<String, Value> {
    let mut variables = settings.chat_template_kwargs.clone();
    let effort = settings.reasoning_effort.as_deref();
    if let Some(thinks) = settings.enable_thinking.or(effort.map(|effort| effort != "none")) {
        variables.entry("enable_thinking").or_insert(thinks.into());
    }
    if let Some(effort) = effort {
        variables.entry("reasoning_effort").or_insert(effort.into());
    }
    variables
}

pub(crate) fn too_long(what: &str, tokens: usize, context: usize, way_out: &str) -> Error {
    let no_room = if tokens <= context { ", which leaves no room for a reply" } else { "" };
    let (tokens, context) = (grouped(tokens), grouped(context));
    let problem =
        Problem::new(format!("{what} has {tokens} tokens, but the context holds {context}{no_room}"));
    let options = ["context_overflow", "context_keep"].into_iter().filter(|option| way_out.contains(option));
    Error::new(ErrorKind::ContextLength, options.fold(problem.remedy(way_out), Problem::about))
        .with_param("prompt")
}
