//! Texts to vectors.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pellucid_problem::{Problem, grouped, listed};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Loaded;
use crate::{Error, Handle, Quantize, Result, Warning};

/// A model that makes one vector of a text, so that texts of like meaning lie close together. Clones share it.
///
/// Made by [`load_embedder`](crate::EngineBuilder::load_embedder). A text's vector has the same bits in any batch.
#[derive(Clone)]
pub struct Embedder {
    loaded: Arc<Loaded>,
    cancelled: Arc<AtomicBool>,
}

/// How to embed. By default, as sentence-transformers' `encode` does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct EmbedOptions {
    /// Puts this one of the model's prompts before each text, such as query or document.
    pub prompt_name: Option<String>,
    /// Keeps only so many of the first dimensions, and scales the vector to a length of 1.
    pub dimensions: Option<usize>,
}

/// The vectors of some texts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Vectors {
    /// One for each text, in order.
    pub vectors: Vec<Vec<f32>>,
    /// The tokens that were read.
    pub tokens: usize,
    /// Says so if texts were cut.
    pub warnings: Vec<Warning>,
}

impl EmbedOptions {
    /// Sets [`prompt_name`](Self::prompt_name).
    #[must_use]
    pub fn with_prompt_name(self, name: impl Into<String>) -> Self {
        Self { prompt_name: Some(name.into()), ..self }
    }

    /// Sets [`dimensions`](Self::dimensions).
    #[must_use]
    pub fn with_dimensions(self, dimensions: usize) -> Self {
        Self { dimensions: Some(dimensions), ..self }
    }
}

impl Embedder {
    /// The model that is used where none is named.
    pub const DEFAULT: &str = "sentence-transformers/all-MiniLM-L6-v2";

    pub(crate) fn new(loaded: Loaded) -> Self {
        Self { loaded: Arc::new(loaded), cancelled: Arc::default() }
    }

    /// Embeds each text. One that is longer than [`max_tokens`](Self::max_tokens) loses its end, with a warning.
    ///
    /// # Errors
    /// If a text has no tokens at all, which only some decoders' tokenizers allow.
    pub fn embed(&self, texts: &[impl AsRef<str> + Sync]) -> Result<Vectors> {
        self.embed_with(texts, &EmbedOptions::default())
    }

    /// [`embed`](Self::embed), with a prompt or fewer dimensions.
    ///
    /// # Errors
    /// Also if the model has no such prompt, or fewer dimensions.
    pub fn embed_with(&self, texts: &[impl AsRef<str> + Sync], options: &EmbedOptions) -> Result<Vectors> {
        self.embed_texts(&Vec::from_iter(texts.iter().map(AsRef::as_ref)), options)
    }

    fn embed_texts(&self, texts: &[&str], options: &EmbedOptions) -> Result<Vectors> {
        let Loaded { recipe, tokenizer, .. } = &*self.loaded;
        let prompt = self.prompt(options.prompt_name.as_deref())?;
        if let Some(wanted) = options.dimensions.filter(|wanted| !(1..=self.dimensions()).contains(wanted)) {
            let (wanted, most) = (grouped(wanted), grouped(self.dimensions()));
            let problem = format!("`dimensions` is {wanted}, but must be from 1 to this model's {most}");
            return Err(Error::invalid("dimensions", problem));
        }
        let skipped = match recipe.pools_prompt || prompt.is_empty() {
            true => 0,
            false => tokenizer.special_counts(false)?.0 + self.count_tokens(prompt)?,
        };
        let tokenize = |index: usize| {
            let text = self.cased(format!("{prompt}{}", texts[index]));
            Ok(tokenizer.encode(&text, None, recipe.max_tokens)?)
        };
        let mut outputs = self.loaded.run(texts.len(), &tokenize, skipped, &self.cancelled)?;
        for vector in &mut outputs.vectors {
            vector.truncate(options.dimensions.unwrap_or(usize::MAX));
            if recipe.normalizes || options.dimensions.is_some() {
                normalize(vector);
            }
        }
        let warnings = self.loaded.warnings(&outputs.cut, "text");
        Ok(Vectors { vectors: outputs.vectors, tokens: outputs.tokens, warnings })
    }

    fn cased(&self, text: String) -> String {
        if self.loaded.recipe.lowercases { text.to_lowercase() } else { text }
    }

    /// As in sentence-transformers, every model has the prompts `query` and `document`, which may be empty.
    fn prompt(&self, name: Option<&str>) -> Result<&str> {
        let recipe = &self.loaded.recipe;
        let named = |name: &str| recipe.prompts.get(name).map(String::as_str).filter(|text| !text.is_empty());
        match name.or(recipe.default_prompt.as_deref()) {
            None => Ok(""),
            Some("document") => {
                Ok(["document", "passage", "corpus"].into_iter().find_map(named).unwrap_or(""))
            }
            Some(name) if name == "query" || recipe.prompts.contains_key(name) => {
                Ok(named(name).unwrap_or(""))
            }
            Some(name) => {
                let own =
                    recipe.prompts.keys().map(String::as_str).filter(|&it| it != "query" && it != "document");
                let known = listed(["query", "document"].into_iter().chain(own));
                let problem = Problem::new(format!("`prompt_name` is {name:?}, but this model has {known}"));
                Err(Error::invalid("prompt_name", problem))
            }
        }
    }

    /// The tokens of a text alone, without special ones. Past [`max_tokens`](Self::max_tokens) it stops counting
    /// at some greater number.
    ///
    /// # Errors
    /// If the tokenizer is damaged.
    pub fn count_tokens(&self, text: &str) -> Result<usize> {
        Ok(self.loaded.tokenizer.plain(&self.cased(text.to_owned()), self.max_tokens())?.len())
    }

    /// A clone whose calls fail within one pass once the handle is dropped.
    pub fn cancellable(&self) -> (Self, Handle) {
        let cancelled = Arc::<AtomicBool>::default();
        (Self { loaded: Arc::clone(&self.loaded), cancelled: Arc::clone(&cancelled) }, Handle(cancelled))
    }

    /// The name that the model was loaded by.
    pub fn name(&self) -> &str {
        &self.loaded.name
    }

    /// Names all that decides a text's vector. Vectors of different fingerprints cannot be compared.
    pub fn fingerprint(&self) -> &str {
        &self.loaded.fingerprint
    }

    /// How its weights were quantized as they loaded, if they were.
    pub fn quantize(&self) -> Option<Quantize> {
        self.loaded.quantize
    }

    /// The length of a vector.
    pub fn dimensions(&self) -> usize {
        self.loaded.outline.sizes.hidden
    }

    /// The most tokens that it reads of a text, with the prompt and the special ones.
    pub fn max_tokens(&self) -> usize {
        self.loaded.recipe.max_tokens
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut embedder = formatter.debug_struct("Embedder");
        embedder.field("name", &self.name()).field("fingerprint", &self.fingerprint()).finish_non_exhaustive()
    }
}

fn normalize(vector: &mut [f32]) {
    let length =
        vector.iter().map(|&value| f64::from(value) * f64::from(value)).sum::<f64>().sqrt().max(1e-12);
    vector.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
}
