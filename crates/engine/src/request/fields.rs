//! The one table of request fields.
//!
//! A row gives a field's help, name, builder argument, type and default. From it come the builder's
//! methods, [`Settings`], both directions of JSON, and [`Field::all`], which drives the other front ends.
//! The sampler's stages describe their own fields.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use pellucid_sampler::{Setting, parameters};
use serde_json::{Map, Value, json};

use super::edits::{Edit, scales};
use super::expand::{fields, setter};
use super::labels::LabelCalibration;
use super::options::{ContextOverflow, OnLoop, Preset, ResponseFormat};
use super::tools::{Tool, ToolChoice};
pub use super::value::FieldKind;
use super::value::{FieldValue, Parsed, texts};
use super::{Request, stages};

/// The keys of the settings that are not request fields.
pub(super) const SERVER_BANS: &str = "server_bans";
pub(super) const LOADED_DIGEST: &str = "loaded_digest";

/// Describes a request field, so that flags, keywords and schemas need not list the fields again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// Its name in JSON, Rust and Python. A flag has hyphens for the underscores.
    pub name: &'static str,
    /// Its type.
    pub kind: FieldKind,
    /// The heading that it belongs under.
    pub group: FieldGroup,
    /// What it does, in one line.
    pub help: &'static str,
}

/// What a field is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldGroup {
    /// The sampler's stages.
    Sampling,
    /// The seed, and how many choices there are.
    Choices,
    /// Where a reply ends.
    Stopping,
    /// The form that a reply must have.
    Constraints,
    /// What a reply must not hold.
    Bans,
    /// Tools to call.
    Tools,
    /// How the prompt is read.
    Prompt,
    /// What is reported beside the text.
    Reporting,
    /// What is changed in the forward pass.
    Edits,
}

impl Field {
    /// Every field but `prompt` and `messages`.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Field>> =
            LazyLock::new(|| parameters().iter().copied().map(stages::field).chain(TABLE.to_vec()).collect());
        &ALL
    }

    /// The field with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|field| field.name == name)
    }

    /// The JSON for text that a person typed as this field's value, or as one item of its list.
    ///
    /// Text that is not of the field's kind stays a string, which the request then refuses by name.
    pub fn value_of_text(&self, text: &str) -> Value {
        let typed = match self.kind {
            FieldKind::Text | FieldKind::Texts | FieldKind::Keyword(_) => None,
            // JSON has no `.5` or `+1`, but people do.
            _ => serde_json::from_str(text).ok().or_else(|| {
                text.trim().parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number)
            }),
        };
        typed.unwrap_or_else(|| text.into())
    }
}

fields! {
    Sampling {
        /// Sampler settings for a kind of work; other fields override them.
        preset(Preset): Option<Preset> = None;
    }
    Choices {
        /// Decides every draw; one is drawn and reported if none is given.
        seed(u64): u64 = 0; // Drawn in `resolve`.
        /// How many independent choices to generate.
        n(usize): usize = 1;
        /// Reports the commonest answer among the choices.
        vote(bool): bool = false;
        /// Picks out the part of each choice that votes.
        vote_regex(impl Into<String> => Into::<String>::into): Option<String> = None;
    }
    Stopping {
        /// The most tokens in a choice; without it a choice may fill the context.
        max_tokens(usize): Option<usize> = None;
        /// The fewest tokens before a choice may end.
        min_tokens(usize): usize = 0;
        /// Strings that end a choice, and are left out of it.
        stop(impl IntoIterator<Item: Into<String>> => texts): Vec<String> = Vec::new();
        /// Token ids that end a choice.
        stop_token_ids(impl IntoIterator<Item = u32> => Vec::from_iter): Vec<u32> = Vec::new();
        /// Goes on past the model's end-of-sequence tokens.
        ignore_eos(bool): bool = false;
        /// What to do when the output has fallen into a cycle.
        on_loop(OnLoop): OnLoop = OnLoop::Warn;
        /// The most tokens of thinking before the answer.
        reasoning_budget(usize): Option<usize> = None;
    }
    Constraints {
        /// Makes the reply JSON: any object, or valid under a JSON Schema.
        response_format(ResponseFormat): ResponseFormat = ResponseFormat::Text;
        /// Makes the reply match a regular expression.
        regex(impl Into<String> => Into::<String>::into): Option<String> = None;
        /// Makes the reply follow a Lark or GBNF grammar.
        grammar(impl Into<String> => Into::<String>::into): Option<String> = None;
        /// Makes the reply one of these strings.
        choice(impl IntoIterator<Item: Into<String>> => texts): Option<Vec<String>> = None;
        /// Scores each of these strings as a whole reply, reports their shares, and replies with the likeliest.
        labels(impl IntoIterator<Item: Into<String>> => texts): Option<Vec<String>> = None;
        /// Corrects the shares of `labels`, as {"temperature": 1.5, "bias": {"yes": -0.4}}.
        label_calibration(LabelCalibration): Option<LabelCalibration> = None;
        /// Makes the reply a verbatim span of this text.
        quote_from(impl Into<String> => Into::<String>::into): Option<String> = None;
        /// Lets an object have keys that its schema neither lists nor rules out.
        extra_keys(bool): bool = false;
        /// Repeats a fault of 0.1, in which an integer from -9 to 9, say, was never negative.
        no_small_negatives(bool): bool = false;
    }
    Bans {
        /// Strings that never appear in the output, even inside a word.
        ban(impl IntoIterator<Item: Into<String>> => texts): Vec<String> = Vec::new();
        /// Regular expressions of bounded length that nothing in the output matches.
        ban_regex(impl IntoIterator<Item: Into<String>> => texts): Vec<String> = Vec::new();
        /// Token ids that are never chosen.
        ban_token_ids(impl IntoIterator<Item = u32> => Vec::from_iter): Vec<u32> = Vec::new();
        /// Makes `ban` and `ban_regex` tell upper case from lower.
        ban_case_sensitive(bool): bool = false;
        /// Makes a word boundary in `ban_regex` go by ASCII alone, so that it misses words in other scripts.
        ban_ascii_words(bool): bool = false;
    }
    Tools {
        /// Functions that the model may call, in OpenAI's form.
        tools(impl IntoIterator<Item = Tool> => Vec::from_iter): Vec<Tool> = Vec::new();
        /// Whether the model must call a tool: `none`, `auto`, `required` or a named function.
        tool_choice(ToolChoice): ToolChoice = ToolChoice::None;
        /// Whether one choice may hold several calls.
        parallel_tool_calls(bool): bool = true;
        /// How the model writes calls and thinking, such as `hermes`; by default, as its template does.
        dialect(impl Into<String> => Into::<String>::into): Option<String> = None;
        /// Repeats a fault of 0.1, in which the token that ends a call could not hold the line break after it.
        no_run_on_tokens(bool): bool = false;
    }
    Prompt {
        /// Continues the prompt as plain text, without the chat template.
        raw [raw_prompt](bool): bool = false;
        /// The reply's first tokens, to branch from an earlier reply under the same constraint and bans.
        start_token_ids(impl IntoIterator<Item = u32> => Vec::from_iter): Vec<u32> = Vec::new();
        /// Chooses the prompt's last, partial token again.
        token_healing(bool): bool = false;
        /// The most tokens of prompt and reply together, up to the context that the model was loaded with.
        context(usize): usize = 0; // The model's, in `resolve`.
        /// What to do when the context is too small.
        context_overflow(ContextOverflow): ContextOverflow = ContextOverflow::Error;
        /// How many of the first tokens `drop_oldest` keeps; by default, those of the system prompt.
        context_keep(usize): Option<usize> = None;
        /// Variables for the chat template, such as `enable_thinking`.
        chat_template_kwargs(Map<String, Value>): Map<String, Value> = Map::new();
        /// Whether the model thinks before it answers, where it can.
        enable_thinking(bool): Option<bool> = None;
        /// How hard the model thinks, such as `low` or `high`, where its template asks; `none` is not at all.
        reasoning_effort(impl Into<String> => Into::<String>::into): Option<String> = None;
        /// Continues the last message rather than answering it.
        continue_final_message(bool): bool = false;
    }
    Reporting {
        /// Reports each token's log-probability under the model.
        logprobs(bool): bool = false;
        /// Reports this many of the likeliest tokens at each position.
        top_logprobs(usize): usize = 0;
        /// Reads the prompt back, with its log-probabilities under `logprobs`.
        echo(bool): bool = false;
        /// Reports every step in full, with this many candidates; 0 is off.
        trace(usize): usize = 0;
    }
    Edits {
        /// The name of a loaded LoRA to apply, or `none`.
        adapter(impl Into<String> => Into::<String>::into): Option<String> = None;
        /// A scale for each loaded control vector to add, as {"cheerful": 0.8}.
        steer(impl IntoIterator<Item = (impl Into<String>, f64)> => scales): Option<BTreeMap<String, f64>> = None;
        /// Changes to activations, as [{"site": "head", "layer": 9, "head": 6, "scale": 0}].
        edits(impl IntoIterator<Item = Edit> => Vec::from_iter): Option<Vec<Edit>> = None;
    }
}

/// The items of `first`, and then those of `second` that are new.
fn joined<T: Clone + Ord>(first: Option<Vec<T>>, second: Option<Vec<T>>) -> Option<Vec<T>> {
    match (first, second) {
        (Some(mut all), Some(more)) => {
            let known: BTreeSet<T> = all.iter().cloned().collect();
            all.extend(more.into_iter().filter(|item| !known.contains(item)));
            Some(all)
        }
        (first, second) => first.or(second),
    }
}
