//! All that happens to a request before the loop sees it, on the caller's thread.
//!
//! Checking, templating, tokenizing and compiling are done here, so a refusal comes before any event and a
//! slow schema stalls nobody else.

use std::fmt;
use std::sync::Arc;

use pellucid_constraint::{BanSpec, Guard};
use pellucid_problem::{Problem, grouped};
use pellucid_sampler::Sampler;
use pellucid_text::StopStrings;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::generate::{Ballot, Budget, Healing, Labels, Outline, Recipe, warnings};
use crate::hex::hex;
use crate::request::Resolved;
use crate::tokenizer::check_ids;
use crate::{Engine, Error, ErrorKind, Input, Prompt, Request, Result, Settings, StopCause, Warning};

/// A request that has passed every check, with its prompt and the settings in force. It may be run any
/// number of times, and gives the same reply each time.
///
/// To make the reply again later, keep the ids and the settings:
/// `Request::tokens(ids).with_stored_settings(settings.to_json())`.
#[derive(Clone)]
pub struct Prepared {
    pub(crate) engine: Engine,
    pub(crate) recipe: Arc<Recipe>,
    has_own_seed: bool,
}

impl Engine {
    /// Does all that [`generate`](Self::generate) does before the first pass.
    ///
    /// # Errors
    /// If the request is invalid, its constraint cannot be enforced, or it does not fit.
    pub fn prepare(&self, request: Request) -> Result<Prepared> {
        let (shared, tokenizer) = (&*self.shared, self.tokenizer());
        let has_own_seed = request.field("seed").is_some();
        // That is how a stored run replays, which must end where it did, and not at a control token in `stop`.
        let is_all_ids =
            matches!(request.input(), Some(Input::Tokens(_))) && request.field("stop_token_ids").is_some();
        let editing = self.editing_for(&request)?;
        let Resolved { input, mut settings, stages, mut warnings } = request.resolve(&shared.defaults)?;
        editing.note_in(&mut settings);
        if !is_all_ids {
            tokenizer.add_control_stops(&mut settings);
        }
        check_nothing_reveals_bans(&settings)?;
        let sampler = Sampler::new(&settings.sampler, tokenizer.vocabulary(), &stages)?;

        Labels::skip_thinking(tokenizer, &mut settings);
        let (prompt, dropped) = tokenizer.fit(&input, &mut settings)?;
        let ids = &prompt.token_ids;
        check_ids("prompt", ids, shared.defaults.vocab)?;
        let budget = Budget::new(&settings, ids.len());
        // With no `max_tokens` the reply may well end in time, so only the prompt is sure to be needed.
        let longest = ids.len().saturating_add(settings.max_tokens.unwrap_or(0).saturating_sub(1));
        shared.runtime.check_room(longest.min(settings.context))?;

        let (guard, ban_bytes) = self.guard(&settings)?;
        let outline = Outline::new(tokenizer, &shared.compiler, &settings, ids, &guard)?;
        let healing = Healing::new(tokenizer, &settings, ids).filter(|_| !outline.may_start_with_markup());
        if let Some(needed) = outline.tokens_needed() {
            check_ending_fits(needed + usize::from(healing.is_some()), budget)?;
        }

        warnings.extend(warnings::dropped_from_prompt(dropped));
        warnings.extend(warnings::history_fitted(&prompt));
        warnings.extend(outline.warnings());
        warnings.extend(texts(&input).find_map(|text| warnings::unknown_character(tokenizer, text)));
        let mut recipe = Recipe {
            model: shared.name.clone(),
            fingerprint: shared.fingerprint.clone(),
            tokenizer: tokenizer.clone(),
            vocab: shared.defaults.vocab,
            stops: StopStrings::new(&settings.stop)?,
            ballot: Ballot::new(&settings)?,
            reports_confidence: settings.logprobs || settings.trace > 0 || outline.is_constrained(),
            has_custom_stages: !stages.is_empty(),
            settings_bytes: settings_bytes(&settings) + editing.bytes(),
            ban_bytes,
            kv_room: shared.runtime.longest(),
            prompt,
            settings,
            intervention: editing.intervention.clone(),
            warnings,
            budget,
            sampler,
            guard,
            outline,
            healing,
            labels: None,
        };
        recipe.labels = Labels::new(&recipe)?;
        if let Some(labels) = &recipe.labels {
            shared.runtime.check_room(recipe.prompt.token_ids.len() + labels.longest())?;
        }
        Ok(Prepared { engine: self.clone(), recipe: Arc::new(recipe), has_own_seed })
    }

    /// A guard under the engine's bans and the request's, and the memory of the latter.
    fn guard(&self, settings: &Settings) -> Result<(Guard, usize)> {
        let refusal = |error: pellucid_constraint::Error| match error {
            pellucid_constraint::Error::Ban { field, message } => Error::invalid(field, message),
            other => Error::invalid("ban", other),
        };
        let mut lists: Vec<_> = self.shared.server_bans.iter().map(|bans| Arc::clone(&bans.list)).collect();
        let shared_lists = lists.len();
        if !(settings.ban.is_empty() && settings.ban_regex.is_empty() && settings.ban_token_ids.is_empty()) {
            let own = self.shared.compiler.ban_list(&BanSpec {
                strings: settings.ban.clone(),
                regexes: settings.ban_regex.clone(),
                token_ids: settings.ban_token_ids.clone(),
                case_sensitive: settings.ban_case_sensitive,
                ascii_words: settings.ban_ascii_words,
            });
            lists.push(own.map_err(refusal)?);
        }
        let own_bytes = lists[shared_lists..].iter().map(|list| list.bytes()).sum();
        Ok((self.shared.compiler.guard(&lists).map_err(refusal)?, own_bytes))
    }
}

impl Prepared {
    /// What the model is given, after any `drop_oldest`.
    pub fn prompt(&self) -> &Prompt {
        &self.recipe.prompt
    }

    /// The value in force for every field.
    pub fn settings(&self) -> &Settings {
        &self.recipe.settings
    }

    /// The seed that was given or drawn.
    pub fn seed(&self) -> u64 {
        self.settings().seed
    }

    /// The most tokens that each choice can have.
    pub fn max_tokens(&self) -> usize {
        self.recipe.budget.tokens
    }

    /// The warnings that are known before generating. The reply repeats them.
    pub fn warnings(&self) -> &[Warning] {
        &self.recipe.warnings
    }

    /// Reports confidence even with no `logprobs`, `trace` or constraint. The settings and the key stay.
    #[must_use]
    pub fn with_confidence(mut self) -> Self {
        Arc::make_mut(&mut self.recipe).reports_confidence = true;
        self
    }

    /// Whether [`key`](Self::key) decides the reply, so that a stored one may stand in for it. That is not so
    /// for a sampled request that left its seed to chance, or with custom stages, which no key can describe.
    pub fn is_repeatable(&self) -> bool {
        (self.has_own_seed || self.settings().is_greedy()) && !self.recipe.has_custom_stages
    }

    /// A SHA-256, in hex, of the prompt's ids, the settings, the engine's bans and the fingerprint. A seed that
    /// was drawn for a greedy request decides nothing, and is left out.
    pub fn key(&self) -> String {
        let mut settings = self.settings().distinctive_fields();
        settings.sort_keys();
        if !self.has_own_seed && self.settings().is_greedy() {
            settings.shift_remove("seed");
        }
        let bans = self.engine.shared.server_bans.as_ref().map(|bans| hex(&bans.digest));
        let all = serde_json::json!([self.recipe.fingerprint, self.prompt().token_ids, settings, bans]);
        hex(&Sha256::digest(all.to_string()))
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut prepared = formatter.debug_struct("Prepared");
        prepared.field("prompt", self.prompt()).field("settings", self.settings()).finish_non_exhaustive()
    }
}

/// The settings are held as themselves, as the sampler's stages, and as the reply's JSON.
fn settings_bytes(settings: &Settings) -> usize {
    3 * value_bytes(&settings.to_json().into())
}

pub(crate) fn value_bytes(value: &Value) -> usize {
    let within = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(value_bytes).sum(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| size_of::<Value>() + key.len() + value_bytes(it)).sum()
        }
        _ => 0,
    };
    size_of::<Value>() + within
}

fn texts(input: &Input) -> impl Iterator<Item = &str> {
    let (text, messages) = match input {
        Input::Text(text) => (Some(text), &[][..]),
        Input::Messages(messages) => (None, messages.as_slice()),
        Input::Tokens(_) => (None, &[][..]),
    };
    text.into_iter().chain(messages.iter().map(|message| &message.content)).map(String::as_str)
}

fn check_nothing_reveals_bans(settings: &Settings) -> Result<()> {
    let revealing = [
        ("trace", settings.trace > 0),
        ("top_logprobs", settings.top_logprobs > 0),
        ("echo", settings.echo),
        ("labels", settings.labels.is_some()),
    ];
    match revealing.into_iter().find(|&(_, asked)| asked && settings.server_bans > 0) {
        Some((field, _)) => Err(Error::invalid(
            field,
            format!("`{field}` is off here, because it could show text that is banned from every reply"),
        )),
        None => Ok(()),
    }
}

fn check_ending_fits(needed: usize, budget: Budget) -> Result<()> {
    if needed <= budget.tokens {
        return Ok(());
    }
    let (needed, room) = (grouped(needed), grouped(budget.tokens));
    let problem = format!("the shortest valid reply that was found needs {needed} tokens");
    Err(match budget.cause {
        StopCause::MaxTokens => Error::invalid(
            "max_tokens",
            Problem::new(format!("{problem}, but `max_tokens` is {room}"))
                .remedy("raise it, or ask the schema for less"),
        ),
        _ => Error::new(
            ErrorKind::ContextLength,
            Problem::new(format!("{problem}, but the context has room for {room}"))
                .remedy("shorten the prompt, or ask for less"),
        )
        .with_param("prompt"),
    })
}
