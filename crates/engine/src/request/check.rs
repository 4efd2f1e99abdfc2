//! Limits, and fields that contradict each other. Nothing is clamped.

use std::collections::BTreeSet;

use pellucid_problem::grouped;
use pellucid_sampler::TokenName;
use pellucid_text::{DIALECTS, Dialect};

use super::json::refusal;
use super::value::{expected, shown};
use super::{ContextOverflow, Input, ModelDefaults, ResponseFormat, Role, Settings};
use crate::error::Result;

const MAX_N: usize = 1024;
const MAX_TRACE: usize = 1000;
const MAX_TOP_LOGPROBS: usize = 100;
/// Bounds the size of a reply, which holds candidates for every token of every choice.
const MAX_REPORTED_CANDIDATES: usize = 5_000_000;
const MAX_STOPS: usize = 256;
const MAX_STOP_BYTES: usize = 1024;
const MAX_MESSAGES: usize = 10_000;
const MAX_TOOLS: usize = 1024;
const MAX_TOOL_NAME_BYTES: usize = 128;

impl Settings {
    /// Whether the reply is JSON, or a tool call, and so is steered shut in time.
    pub(crate) fn requires_json(&self) -> bool {
        self.response_format != ResponseFormat::Text || self.tool_choice.is_forced()
    }

    /// Whether the reply must have a form: JSON, a regex, a grammar, a choice, a quotation or a tool call.
    pub fn is_constrained(&self) -> bool {
        self.constraint_fields().next().is_some()
    }

    /// The fields that constrain the reply's form. After `check` there is at most one.
    fn constraint_fields(&self) -> impl Iterator<Item = &'static str> {
        let fields = [
            // A format is for answers, and a required call is none.
            (
                "response_format",
                self.response_format != ResponseFormat::Text && !self.tool_choice.is_forced(),
            ),
            ("regex", self.regex.is_some()),
            ("grammar", self.grammar.is_some()),
            ("choice", self.choice.is_some()),
            ("labels", self.labels.is_some()),
            ("quote_from", self.quote_from.is_some()),
            ("tool_choice", self.tool_choice.is_forced()),
        ];
        fields.into_iter().filter_map(|(name, set)| set.then_some(name))
    }

    /// The most tokens that a choice can have before the reply would report too many candidates.
    pub(crate) fn reportable_tokens(&self) -> usize {
        MAX_REPORTED_CANDIDATES.checked_div(self.n * (self.trace + self.top_logprobs)).unwrap_or(usize::MAX)
    }

    pub(super) fn check(&self, input: &Input, model: &ModelDefaults) -> Result<()> {
        self.sampler.check()?;
        self.check_sizes(input, model)?;
        self.check_token_ids(input, model.vocab)?;
        self.check_stopping()?;
        self.check_constraint()?;
        self.check_labels()?;
        self.check_tools()?;
        self.check_input(input)
    }

    fn check_sizes(&self, input: &Input, model: &ModelDefaults) -> Result<()> {
        within("n", self.n, 1, MAX_N)?;
        within("trace", self.trace, 0, MAX_TRACE)?;
        within("top_logprobs", self.top_logprobs, 0, MAX_TOP_LOGPROBS)?;
        within("context", self.context, 1, model.context)?;
        at_most("stop", self.stop.len(), MAX_STOPS)?;
        at_most("tools", self.tools.len(), MAX_TOOLS)?;
        if let Input::Messages(messages) = input {
            at_most("messages", messages.len(), MAX_MESSAGES)?;
        }

        let tokens = match (self.max_tokens, self.context_overflow) {
            (Some(max_tokens), ContextOverflow::DropOldest) => max_tokens,
            (Some(max_tokens), _) => max_tokens.min(self.context),
            // `reportable_tokens` bounds such a reply.
            (None, _) => 0,
        };
        let reported = self.n.saturating_mul(tokens).saturating_mul(self.trace + self.top_logprobs);
        if reported > MAX_REPORTED_CANDIDATES {
            let param = if self.trace > 0 { "trace" } else { "top_logprobs" };
            let fault = format!(
                "could report {} candidates over {} choices of {} tokens, but the limit is {}\n  \
                 lower it, `n` or `max_tokens`",
                grouped(reported),
                grouped(self.n),
                grouped(tokens),
                grouped(MAX_REPORTED_CANDIDATES),
            );
            return Err(refusal(param, &fault));
        }
        Ok(())
    }

    fn check_token_ids(&self, input: &Input, vocab: usize) -> Result<()> {
        let prompt = if let Input::Tokens(ids) = input { ids.iter().max() } else { None };
        let biased = self.sampler.biases("logit_bias").keys();
        let biased = biased.filter_map(|name| if let TokenName::Id(id) = name { Some(id) } else { None });
        let largest = [
            ("prompt", prompt),
            ("logit_bias", biased.max()),
            ("stop_token_ids", self.stop_token_ids.iter().max()),
            ("start_token_ids", self.start_token_ids.iter().max()),
            ("ban_token_ids", self.ban_token_ids.iter().max()),
        ];
        for (param, id) in largest {
            if let Some(id) = id.filter(|&&id| id as usize >= vocab) {
                let last = vocab.saturating_sub(1);
                return Err(refusal(
                    param,
                    &format!("has the token id {id}, but this model's ids end at {last}"),
                ));
            }
        }
        Ok(())
    }

    fn check_stopping(&self) -> Result<()> {
        if let Some(stop) = self.stop.iter().find(|stop| stop.is_empty() || stop.len() > MAX_STOP_BYTES) {
            let (length, limit) = (grouped(stop.len()), grouped(MAX_STOP_BYTES));
            return Err(refusal(
                "stop",
                &format!("has a string of {length} bytes, but each must have 1 to {limit}"),
            ));
        }
        if let Some(max_tokens) = self.max_tokens.filter(|&max_tokens| max_tokens < self.min_tokens) {
            let fault = format!("is {}, but `max_tokens` is only {max_tokens}", self.min_tokens);
            return Err(refusal("min_tokens", &fault));
        }
        let prolongs = [("min_tokens", self.min_tokens > 0), ("ignore_eos", self.ignore_eos)];
        match prolongs.into_iter().find(|(_, set)| *set) {
            Some((param, _)) if self.requires_json() => Err(refusal(
                param,
                "cannot be used with JSON, which ends when its value is complete\n  \
                 ask for length in the schema, with `minItems` or `minLength`",
            )),
            _ => Ok(()),
        }
    }

    fn check_constraint(&self) -> Result<()> {
        let mut fields = self.constraint_fields();
        if let (Some(first), Some(second)) = (fields.next(), fields.next()) {
            return Err(refusal(
                second,
                &format!("and `{first}` both constrain the reply\n  give one of them"),
            ));
        }
        if self.choice.as_ref().is_some_and(Vec::is_empty) {
            return Err(refusal("choice", "is empty, which allows no reply\n  list at least one string"));
        }
        if let Some(Err(error)) = self.vote_regex.as_deref().map(regex::Regex::new) {
            return Err(refusal("vote_regex", &format!("cannot be used: {error}")));
        }
        Ok(())
    }

    fn check_tools(&self) -> Result<()> {
        let mut names = BTreeSet::new();
        for tool in &self.tools {
            let name = shown(&tool.name.as_str().into());
            if tool.name.is_empty() || tool.name.len() > MAX_TOOL_NAME_BYTES {
                let fault =
                    format!("has the name {name}, but a name must have 1 to {MAX_TOOL_NAME_BYTES} bytes");
                return Err(refusal("tools", &fault));
            }
            if !names.insert(&tool.name) {
                return Err(refusal("tools", &format!("has two tools named {name}")));
            }
        }
        if let Some(name) = self.dialect.as_deref().filter(|name| Dialect::named(name).is_none()) {
            let known: Vec<_> = DIALECTS.iter().map(|dialect| dialect.name).collect();
            return Err(refusal("dialect", &expected(&format!("one of {}", known.join(", ")), &name.into())));
        }
        let choice = &self.tool_choice;
        let fault = match choice.names().unwrap_or_default().iter().find(|name| !names.contains(name)) {
            Some(name) => {
                format!("names {}, which is not among `tools`", shown(&name.as_str().into()))
            }
            None if choice.is_forced() && self.offered_tools().next().is_none() => "requires a call, but there are no `tools`".to_owned(),
            None if choice.is_optional() && self.raw && !names.is_empty() => {
                "\"auto\" needs a chat template to tell the model of the tools\n  use \"required\", or name a tool"
                    .to_owned()
            }
            _ => return Ok(()),
        };
        Err(refusal("tool_choice", &fault))
    }

    fn check_input(&self, input: &Input) -> Result<()> {
        match input {
            Input::Messages(messages) => match messages.last() {
                None => Err(refusal("messages", "is empty\n  give at least one message")),
                Some(last) if self.continue_final_message && last.role != Role::Assistant => {
                    let fault =
                        format!("needs the assistant's message last, not the {}'s", last.role.as_str());
                    Err(refusal("continue_final_message", &fault))
                }
                Some(_) => Ok(()),
            },
            Input::Tokens(ids) if ids.is_empty() => {
                Err(refusal("prompt", "is empty\n  give at least one token"))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn within(param: &str, value: usize, least: usize, most: usize) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(refusal(param, &format!("is {}, but must be from {least} to {}", grouped(value), grouped(most))))
}

fn at_most(param: &str, items: usize, most: usize) -> Result<()> {
    if items <= most {
        return Ok(());
    }
    Err(refusal(param, &format!("has {} items, but the limit is {}", grouped(items), grouped(most))))
}
