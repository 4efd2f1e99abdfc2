//! The handle that everything else starts from.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use pellucid_constraint::{BanList, Compiler};
use pellucid_model::{Intervention, Shape};
use pellucid_problem::Problem;

use crate::account::{Account, Grant};
use crate::editing::{Editing, Loaded};
use crate::prompt::too_long;
use crate::request::ModelDefaults;
use crate::runtime::{Observation, Runtime, Variant, lock};
use crate::tokenizer::check_ids;
use crate::{Error, Handle, Prompt, Request, Result, Speculate, Stats, Summary, Tokenizer};

/// How many prompts [`Engine::next`] remembers the logits of.
const RECENT_PROMPTS: usize = 8;

/// A loaded model. Clones share it, and requests from any number of threads run in the same passes.
///
/// The model runs on a thread of its own, which sleeps when there is no work and ends with the last clone.
#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    /// Set once nobody waits for this handle's inspections.
    pub(crate) cancelled: Arc<AtomicBool>,
    /// What this handle's inspections run under, and its requests unless they say otherwise.
    pub(crate) editing: Arc<Editing>,
    /// The memory that this handle's work has already, if its caller was admitted.
    pub(crate) grant: Option<Arc<Grant>>,
}

pub(crate) struct Shared {
    pub name: String,
    pub fingerprint: String,
    pub tokenizer: Tokenizer,
    /// Its `vocab` and `context` are the ones in force; `shape` has the model's own.
    pub defaults: ModelDefaults,
    pub shape: Shape,
    pub summary: Option<Summary>,
    pub loaded: Loaded,
    pub compiler: Compiler,
    pub server_bans: Option<ServerBans>,
    pub speculate: Speculate,
    pub runtime: Runtime,
    pub recent_logits: Mutex<VecDeque<RecentLogits>>,
}

pub(crate) struct ServerBans {
    pub list: Arc<BanList>,
    pub digest: [u8; 32],
}

pub(crate) struct RecentLogits {
    variant: Variant,
    tokens: Vec<u32>,
    logits: Arc<[f32]>,
}

impl Engine {
    pub(crate) fn new(shared: Shared, editing: Editing) -> Self {
        Self { shared: Arc::new(shared), cancelled: Arc::default(), editing: Arc::new(editing), grant: None }
    }

    /// A clone whose inspections, which block, fail within one pass once the handle is dropped.
    pub fn cancellable(&self) -> (Self, Handle) {
        let cancelled = Arc::<AtomicBool>::default();
        (Self { cancelled: Arc::clone(&cancelled), ..self.clone() }, Handle(cancelled))
    }

    /// A clone that runs under the `adapter`, `steer` and `edits` of `fields`: in [`score`](Self::score), sessions
    /// and every inspection, and in requests that do not set their own. It shares the weights and the cache.
    ///
    /// # Errors
    /// If a name is not loaded, or an edit does not fit the model.
    pub fn edited(&self, fields: &Request) -> Result<Self> {
        Ok(Self { editing: self.editing_for(fields)?, ..self.clone() })
    }

    pub(crate) fn editing_for(&self, request: &Request) -> Result<Arc<Editing>> {
        match request.edit_fields().or(&self.editing.fields) {
            fields if fields == self.editing.fields => Ok(Arc::clone(&self.editing)),
            fields => Editing::new(fields, &self.shared.loaded, &self.shared.shape).map(Arc::new),
        }
    }

    /// The names of the loaded LoRA adapters, in order.
    pub fn adapters(&self) -> Vec<&str> {
        self.shared.loaded.adapters.keys().map(String::as_str).collect()
    }

    /// The names of the loaded control vectors, in order.
    pub fn vectors(&self) -> Vec<&str> {
        self.shared.loaded.vectors.keys().map(String::as_str).collect()
    }

    /// The `adapter` of a request that gives none.
    pub fn default_adapter(&self) -> Option<&str> {
        self.editing.fields.adapter.as_deref()
    }

    /// The `steer` of a request that gives none.
    pub fn default_steer(&self) -> BTreeMap<String, f64> {
        self.editing.fields.steer.clone().unwrap_or_default()
    }

    pub(crate) fn intervention(&self) -> Option<Arc<Intervention>> {
        self.editing.intervention.clone()
    }

    /// The account for work that holds `held` bytes now, and `later` more once its tasks run.
    pub(crate) fn reserve(&self, held: usize, later: usize) -> Result<Account> {
        if let Some(grant) = &self.grant {
            return grant.cover(held.saturating_add(later));
        }
        let account = self.shared.runtime.request_memory().open();
        account.ask(held, later)?;
        Ok(account)
    }

    /// [`Self::logits_after`], kept for the last few prompts.
    pub(crate) fn recall_logits(&self, tokens: &[u32]) -> Result<Arc<[f32]>> {
        let (recent, variant) =
            (&self.shared.recent_logits, Variant::of(self.editing.intervention.as_deref()));
        if let Some(known) =
            lock(recent).iter().find(|known| known.variant == variant && known.tokens == tokens)
        {
            return Ok(Arc::clone(&known.logits));
        }
        let logits = self.logits_after(tokens)?;
        let mut recent = lock(recent);
        recent.truncate(RECENT_PROMPTS - 1);
        recent.push_front(RecentLogits { variant, tokens: tokens.to_vec(), logits: Arc::clone(&logits) });
        Ok(logits)
    }

    /// The logits of the token after `tokens`, without padding rows.
    pub(crate) fn logits_after(&self, tokens: &[u32]) -> Result<Arc<[f32]>> {
        self.check_tokens(tokens)?;
        let vocab = self.shared.defaults.vocab;
        let observation = Observation {
            tokens: tokens.to_vec(),
            logits_from: tokens.len() - 1,
            taps: None,
            intervention: self.intervention(),
        };
        let mut seen = self
            .shared
            .runtime
            .observe(observation, &self.cancelled, move |_, row, _| Ok(row[..vocab].into()))?;
        Ok(seen.rows.swap_remove(0))
    }

    /// Refuses tokens that cannot be run as they are.
    pub(crate) fn check_tokens(&self, tokens: &[u32]) -> Result<()> {
        if tokens.is_empty() {
            return Err(Error::invalid(
                "prompt",
                Problem::new("the text is empty").remedy("give at least one token"),
            ));
        }
        if tokens.len() > self.context() {
            return Err(too_long("the text", tokens.len(), self.context(), "shorten it"));
        }
        check_ids("prompt", tokens, self.shared.defaults.vocab)?;
        self.shared.runtime.check_room(tokens.len())
    }

    /// As [`Tokenizer::prompt`], but a text that is far past the context is refused without tokenizing all
    /// of it. The prompt may still be too long to run.
    ///
    /// # Errors
    /// If the request is invalid or far too long, or the chat template refuses it.
    pub fn prompt(&self, request: &Request) -> Result<Prompt> {
        self.tokenizer().prompt_within(self.context(), request)
    }

    /// The ids of a raw prompt. See [`Tokenizer::tokenize`].
    ///
    /// # Errors
    /// If the tokenizer gives an id that the model has no weights for.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        let ids = self.tokenizer().tokenize(text);
        check_ids("prompt", &ids, self.shared.defaults.vocab)?;
        Ok(ids)
    }

    /// The text of some tokens. See [`Tokenizer::detokenize`].
    ///
    /// # Errors
    /// If an id is outside the vocabulary.
    pub fn detokenize(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer().detokenize(ids)
    }

    /// The model's vocabulary and chat template.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.shared.tokenizer
    }

    /// The name that the model was loaded by.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// Names all that decides a reply besides the request: the weights, tokenizer, quantization, KV type,
    /// and the versions of the numerics and of decoding.
    pub fn fingerprint(&self) -> &str {
        &self.shared.fingerprint
    }

    /// The most tokens of prompt and reply together.
    pub fn context(&self) -> usize {
        self.shared.defaults.context
    }

    /// What was loaded, and how it runs. A stand-in for a neural model has none.
    pub fn summary(&self) -> Option<&Summary> {
        self.shared.summary.as_ref()
    }

    /// How many strings are banned from every reply.
    pub fn server_bans(&self) -> usize {
        self.shared.defaults.server_bans
    }

    /// A snapshot of the counters.
    pub fn stats(&self) -> Stats {
        self.shared.runtime.stats()
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut engine = formatter.debug_struct("Engine");
        engine.field("name", &self.name()).field("fingerprint", &self.fingerprint()).finish_non_exhaustive()
    }
}
