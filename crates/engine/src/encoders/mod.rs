//! Embedders and rerankers. They need no loop: a caller runs its own passes, and callers take turns pass by pass.

mod embedder;
mod recipe;
mod reranker;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use pellucid_checkpoint::Checkpoint;
use pellucid_model::{Encoder, EncoderOutline, LoadOptions, ModelKind, Pooling, Sequence};
use pellucid_problem::{counted, grouped};
use pellucid_text::{Encoded, EncoderTokenizer};
use sha2::{Digest, Sha256};

pub use self::embedder::{EmbedOptions, Embedder, Vectors};
pub(crate) use self::recipe::Recipe;
pub use self::reranker::{Relevance, Reranker};
use crate::hex::hex;
use crate::runtime::lock;
use crate::{Error, ErrorKind, Quantize, Result, Warning, WarningCode};

/// A pass takes whole texts up to this many tokens for each thread, so that its activations stay in the caches.
const PASS_TOKENS_PER_THREAD: usize = 256;
/// How many texts are tokenized together.
const TEXTS_PER_ROUND: usize = 256;

/// A loaded model that either kind is made of.
pub(crate) struct Loaded {
    name: String,
    fingerprint: String,
    quantize: Option<Quantize>,
    outline: EncoderOutline,
    recipe: Recipe,
    tokenizer: EncoderTokenizer,
    encoder: Mutex<Encoder>,
    /// Held by the caller who is next. Without it, one who ends a pass would start another before any waiter woke.
    next_in_line: Mutex<()>,
    pass_tokens: usize,
}

/// What the texts of one call came to.
#[derive(Default)]
struct Outputs {
    vectors: Vec<Vec<f32>>,
    tokens: usize,
    /// The indices of those that were cut.
    cut: Vec<usize>,
}

impl Loaded {
    pub fn new(name: String, checkpoint: &Checkpoint, recipe: Recipe, options: &LoadOptions) -> Result<Self> {
        let outline = EncoderOutline::read(checkpoint)?;
        let tokenizer = EncoderTokenizer::load(checkpoint)?;
        let specials = tokenizer.special_counts(recipe.kind == ModelKind::Reranker)?.1;
        if recipe.max_tokens <= specials {
            let problem =
                format!("{name} takes {}, which leaves none for text", counted(recipe.max_tokens, "token"));
            return Err(Error::new(ErrorKind::Model, problem));
        }
        let encoder = Encoder::load(checkpoint, options)?;
        let mut hash = Sha256::new();
        hash.update(encoder.digest().to_le_bytes());
        hash.update(tokenizer.digest());
        hash.update(recipe.identity());
        Ok(Self {
            name,
            fingerprint: format!("fp_{}", hex(&hash.finalize()[..8])),
            quantize: options.quantize,
            outline,
            recipe,
            tokenizer,
            pass_tokens: PASS_TOKENS_PER_THREAD * encoder.threads(),
            encoder: Mutex::new(encoder),
            next_in_line: Mutex::default(),
        })
    }

    /// Runs `count` texts, which `tokenize` gives by their index. Pooling passes over the first `skipped` tokens of each.
    fn run(
        &self,
        count: usize,
        tokenize: &(dyn Fn(usize) -> Result<Encoded> + Sync),
        skipped: usize,
        cancelled: &Arc<AtomicBool>,
    ) -> Result<Outputs> {
        let mut outputs = Outputs::default();
        for first in (0..count).step_by(TEXTS_PER_ROUND) {
            let slots: Vec<_> =
                (first..count.min(first + TEXTS_PER_ROUND)).map(|_| OnceLock::new()).collect();
            let fill = |slot: usize| drop(slots[slot].set(tokenize(first + slot)));
            self.with_encoder(|encoder| encoder.for_each(slots.len(), &fill))?;
            let texts: Vec<Encoded> =
                slots.into_iter().filter_map(OnceLock::into_inner).collect::<Result<_>>()?;
            for (index, text) in (first..).zip(&texts) {
                self.check(index, text)?;
                outputs.tokens += text.ids.len();
                outputs.cut.extend(text.is_cut.then_some(index));
            }

            let mut rest = texts.as_slice();
            while !rest.is_empty() {
                if cancelled.load(Ordering::Relaxed) {
                    return Err(Error::failed("the request was cancelled"));
                }
                let pass;
                (pass, rest) = rest.split_at(self.texts_in_pass(rest));
                outputs.vectors.extend(self.pass(pass, skipped)?);
            }
        }
        Ok(outputs)
    }

    fn texts_in_pass(&self, texts: &[Encoded]) -> usize {
        let mut tokens = 0;
        let fits = |text: &&Encoded| {
            tokens += text.ids.len();
            tokens <= self.pass_tokens
        };
        texts.iter().take_while(fits).count().max(1)
    }

    fn pass(&self, texts: &[Encoded], skipped: usize) -> Result<Vec<Vec<f32>>> {
        let batch = Vec::from_iter(texts.iter().map(|text| Sequence {
            tokens: &text.ids,
            second: text.second,
            pooled_from: skipped.min(text.ids.len() - 1),
        }));
        let pooling =
            if self.recipe.kind == ModelKind::Reranker { Pooling::First } else { self.recipe.pooling };
        let vectors = self.with_encoder(|encoder| encoder.encode(&batch, pooling))?;
        if vectors.iter().flatten().all(|value| value.is_finite()) {
            return Ok(vectors);
        }
        Err(Error::failed(format!(
            "{} gave a value that is not a number: its weights may be damaged",
            self.name
        )))
    }

    fn with_encoder<T>(&self, work: impl FnOnce(&mut Encoder) -> T) -> Result<T> {
        let place = lock(&self.next_in_line);
        let mut encoder = lock(&self.encoder);
        drop(place);
        catch_unwind(AssertUnwindSafe(|| work(&mut encoder))).map_err(|payload| Error::from_panic(&*payload))
    }

    fn check(&self, index: usize, text: &Encoded) -> Result<()> {
        if text.ids.is_empty() {
            let problem = format!("text {index} is empty, and {} adds no token of its own", self.name);
            return Err(Error::invalid("input", problem));
        }
        match text.ids.iter().find(|&&id| id as usize >= self.outline.sizes.vocab) {
            Some(id) => {
                let problem =
                    format!("the tokenizer of {} gave the id {id}, which has no weights", self.name);
                Err(Error::new(ErrorKind::Model, problem))
            }
            None => Ok(()),
        }
    }

    /// One warning for all the texts that were cut, which `noun` names.
    fn warnings(&self, cut: &[usize], noun: &str) -> Vec<Warning> {
        let (name, most) = (&self.name, grouped(self.recipe.max_tokens));
        let which = match cut {
            [] => return Vec::new(),
            [only] => format!("{noun} {only} was"),
            [first, rest @ ..] => format!("{noun} {first} and {} were", counted(rest.len(), "other")),
        };
        vec![Warning::new(
            WarningCode::InputCut,
            format!("{which} cut to fit the {most} tokens that {name} reads"),
        )]
    }
}
