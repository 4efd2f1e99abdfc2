//! From a request to the settings in force: the request, else its preset, else the model, else the defaults.

use std::sync::Arc;

use pellucid_problem::Problem;
use pellucid_sampler::{CustomStage, Setting};
use serde_json::{Map, Value};

use super::fields::{Given, Settings};
use super::json::refusal;
use super::{Input, Message, Request, Role, ToolChoice};
use crate::error::{Error, ErrorKind, Result};
use crate::reply::{Warning, WarningCode};

/// What resolving a request needs to know about the model.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelDefaults {
    /// The model's `generation_config.json`; empty if it has none.
    pub generation_config: Map<String, Value>,
    /// The context that the engine was loaded with.
    pub context: usize,
    /// Token ids are below this.
    pub vocab: usize,
    pub has_chat_template: bool,
    /// Whether the template shows the model its tools.
    pub lists_tools: bool,
    /// The template's dialect, if release 0.1 did not find it. Settings that name none mean what that used.
    pub dialect: Option<&'static str>,
    /// How many strings the engine bans for every request.
    pub server_bans: usize,
}

/// A request that has passed every check that needs no tokenizer. Building the sampler checks the order.
#[derive(Clone, Debug)]
pub(crate) struct Resolved {
    /// `Text` here is always plain text: a user's message has become `Messages`.
    pub input: Input,
    pub settings: Settings,
    pub stages: Vec<CustomStage>,
    pub warnings: Vec<Warning>,
}

impl Request {
    /// Fills in every field and checks the result.
    pub(crate) fn resolve(self, model: &ModelDefaults) -> Result<Resolved> {
        let Self { input, given, fallback_preset, stages, mut warnings } = self;
        let mut given = Arc::unwrap_or_clone(given);
        let input = input.ok_or_else(|| refusal("prompt", "or `messages` is required"))?;
        let (input, raw) = resolve_input(input, given.raw, model)?;
        given.raw = Some(raw);

        let from_model = model.fields()?;
        if given.preset.is_none() && given.sampler.is_empty() && from_model.sampler.is_empty() {
            given.preset = fallback_preset.map(Some);
        }
        if given.seed.is_none() {
            given.seed = Some(draw_seed()?);
        }

        let mut settings = Settings { server_bans: model.server_bans, ..Settings::defaults() };
        implied_by(&given, &input, model).apply(&mut settings);
        from_model.apply(&mut settings);
        if let Some(preset) = given.preset.flatten() {
            preset.apply(&mut settings.sampler);
        }
        given.apply(&mut settings);
        // Routers add `logprobs: false` to a request that does not mention it.
        settings.logprobs |= settings.top_logprobs > 0;
        if *settings.sampler.integer("top_k") == -1 {
            settings.sampler.set("top_k", Setting::Integer(0));
        }

        settings.check(&input, model)?;
        warnings.extend(settings.advice().chain(settings.unused_bias()).chain(new_turn(&input, &settings)));
        Ok(Resolved { input, settings, stages, warnings })
    }
}

/// The input as the engine takes it, and whether it is plain text.
fn resolve_input(input: Input, raw: Option<bool>, model: &ModelDefaults) -> Result<(Input, bool)> {
    match input {
        Input::Text(_) if raw == Some(true) || !model.has_chat_template => Ok((input, true)),
        Input::Text(text) => Ok((Input::Messages(vec![Message::user(text)]), false)),
        Input::Tokens(_) => Ok((input, raw != Some(false) || !model.has_chat_template)),
        Input::Messages(_) if !model.has_chat_template => Err(refusal(
            "messages",
            "need a chat template, and this model has none\n  give plain text as `prompt`",
        )),
        Input::Messages(_) if raw == Some(true) => Err(refusal(
            "raw",
            "continues plain text, but the request has `messages`\n  give the text as `prompt`",
        )),
        Input::Messages(_) => Ok((input, false)),
    }
}

/// The defaults that depend on other fields or on the engine.
fn implied_by(given: &Given, input: &Input, model: &ModelDefaults) -> Given {
    let has_tools = given.tools.as_ref().is_some_and(|tools| !tools.is_empty());
    let may_call = has_tools && given.tool_choice.as_ref().is_none_or(ToolChoice::is_optional);
    // A prompt of ids is how a stored run replays, and its settings say all that there is to say.
    let messages = if let Input::Messages(messages) = input { &messages[..] } else { &[] };
    let is_off = given.enable_thinking.flatten().map(|on| !on);
    let effort = given.reasoning_effort.as_ref().and_then(Option::as_deref);
    Given {
        dialect: model
            .dialect
            .filter(|_| !messages.is_empty() && (model.lists_tools || may_call))
            .map(|name| Some(name.into())),
        continue_final_message: messages.last().map(|last| last.prefix),
        // Not every template can be told not to think.
        reasoning_budget: is_off.unwrap_or(effort == Some("none")).then_some(Some(0)),
        context: Some(model.context),
        vote: Some(given.vote_regex.is_some()),
        tool_choice: has_tools.then_some(ToolChoice::Auto),
        ..Given::default()
    }
}

fn new_turn(input: &Input, settings: &Settings) -> Option<Warning> {
    let Input::Messages(messages) = input else { return None };
    let message = "the last message is the assistant's, so the reply is a new turn after it; to go on from its \
                   words, set `continue_final_message`, or \"prefix\": true on the message";
    (messages.last()?.role == Role::Assistant && !settings.continue_final_message)
        .then(|| Warning::new(WarningCode::NewTurn, message))
}

/// 32 bits, which a person can retype and JavaScript can hold.
fn draw_seed() -> Result<u64> {
    let problem = |error| Problem::new(format!("no seed could be drawn: {error}")).remedy("give a `seed`");
    getrandom::u32().map(u64::from).map_err(|error| Error::failed(problem(error).about("seed")))
}

impl ModelDefaults {
    /// The request fields that the model sets, as JSON.
    pub fn to_json(&self) -> Result<Map<String, Value>> {
        Ok(Request { given: self.fields()?.into(), ..Request::default() }.to_json())
    }

    /// The request fields that `generation_config.json` sets.
    fn fields(&self) -> Result<Given> {
        const SAME_NAME: [&str; 8] = [
            "temperature",
            "top_k",
            "top_p",
            "min_p",
            "typical_p",
            "xtc_probability",
            "xtc_threshold",
            "repetition_penalty",
        ];
        let mut given = Given::default();
        for (key, name) in
            SAME_NAME.map(|name| (name, name)).into_iter().chain([("max_new_tokens", "max_tokens")])
        {
            if let Some(value) = self.generation_config.get(key).filter(|value| !value.is_null()) {
                given.set(name, value.clone()).map_err(|fault| {
                    Error::new(
                        ErrorKind::Model,
                        format!("`{key}` in the model's generation_config.json {fault}"),
                    )
                })?;
            }
        }
        if self.generation_config.get("do_sample") == Some(&Value::Bool(false)) {
            given.sampler.insert("temperature", Setting::Number(0.0));
        }
        Ok(given)
    }
}

impl Settings {
    /// Whether the likeliest token is always taken, so that the seed decides nothing.
    pub fn is_greedy(&self) -> bool {
        self.sampler.is_greedy()
    }

    /// Warnings about settings that are allowed but seldom what was meant.
    fn advice(&self) -> impl Iterator<Item = Warning> {
        const HIGH_TEMPERATURE: f64 = 1.2;
        let [temperature, top_p] = ["temperature", "top_p"].map(|name| *self.sampler.number(name));
        let top_k = *self.sampler.integer("top_k");
        let both = (!self.is_greedy() && top_k > 0 && top_p < 1.0).then(|| {
            let message = format!(
                "`top_k` {top_k} and `top_p` {top_p} are both in force, so whichever is tighter decides each step; \
                 `trace` shows which, and `top_k` 0 leaves it to `top_p`"
            );
            Warning::new(WarningCode::TopKWithTopP, message)
        });
        let hot = (temperature > HIGH_TEMPERATURE && !self.sampler.cuts_tail()).then(|| {
            let message = format!(
                "at temperature {temperature} with no filter, thousands of unlikely tokens share much of the \
                 probability; `min_p` 0.05 or `top_p` 0.95 cuts that tail"
            );
            Warning::new(WarningCode::HighTemperature, message)
        });
        both.into_iter().chain(hot)
    }
}
