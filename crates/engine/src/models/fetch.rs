//! From a name to a checkpoint, with a model refused before its weights are downloaded.

use std::path::PathBuf;
use std::sync::Arc;

use pellucid_checkpoint::{Checkpoint, Hub, Progress, Want};
use pellucid_model::{EncoderOutline, ModelKind};
use pellucid_problem::Problem;

use crate::encoders::Recipe;
use crate::{Error, ErrorKind, Result, Tokenizer, defaults};

/// Gets a model's files, and tells its caller how that goes.
pub(crate) struct Fetcher<P = Box<dyn FnMut(Progress<'_>) + Send>> {
    pub progress: P,
    pub warn: Arc<dyn Fn(&str) + Send + Sync>,
}

impl<P: FnMut(Progress<'_>)> Fetcher<P> {
    pub fn new(progress: P) -> Self {
        Self { progress, warn: Arc::new(|warning| eprintln!("warning: {warning}")) }
    }

    /// The whole model.
    pub fn open(&mut self, name: &str) -> Result<Checkpoint> {
        let headers = Checkpoint::open_headers(self.resolve(name, Want::Headers)?)?;
        refuse_encoder(name, &headers)?;
        refuse_addition(name, &headers)?;
        // A tokenizer is slow to build, so it is built twice only to save a download.
        match on_disk(name)? {
            Some(_) => pellucid_model::check_supported(&headers)?,
            None => check_runs(name, &headers)?,
        }
        let checkpoint = Checkpoint::open(self.resolve(name, Want::Everything)?)?;
        checkpoint.require_weights()?;
        Ok(checkpoint)
    }

    pub fn pull(&mut self, name: &str) -> Result<PathBuf> {
        let hub = self.hub()?;
        let mut pull = |want| pellucid_checkpoint::pull(name, want, &hub, &mut self.progress);
        let headers = pull(Want::Headers)?;
        if let Some(base) = Checkpoint::base_of_adapter(&headers)? {
            let adapter = pull(Want::Everything)?;
            return self.open(&base).map(|_| adapter);
        }
        check_runs(name, &Checkpoint::open_headers(headers)?)?;
        Ok(pull(Want::Everything)?)
    }

    /// Finds a model, and downloads what the cache lacks of it.
    pub fn resolve(&mut self, name: &str, want: Want) -> Result<PathBuf> {
        Ok(pellucid_checkpoint::resolve(name, want, &self.hub()?, &mut self.progress)?)
    }

    /// Passes on each liberty that was taken with a model's files.
    pub fn warn_of(&self, checkpoint: &Checkpoint, tokenizer: &Tokenizer) {
        warnings(checkpoint, Some(tokenizer)).iter().for_each(|warning| (self.warn)(warning));
    }

    fn hub(&self) -> Result<Hub> {
        Ok(Hub::from_env()?.on_wait(Arc::clone(&self.warn)))
    }
}

/// Where a model is, if it needs no download.
pub(super) fn on_disk(name: &str) -> Result<Option<PathBuf>> {
    Ok(pellucid_checkpoint::resolve(name, Want::Everything, &Hub::from_env()?.offline(true), |_| {}).ok())
}

/// Checks all that can be checked without the weights.
pub(super) fn check_runs(name: &str, headers: &Checkpoint) -> Result<()> {
    let kind = ModelKind::of(headers)?;
    if kind != ModelKind::Generator {
        return Recipe::read(name, headers, kind).map(drop);
    }
    pellucid_model::check_supported(headers)?;
    Tokenizer::load(name, headers, None).map(drop)
}

/// A decoder that was trained to embed can still be run as one, but BERT cannot.
fn refuse_encoder(name: &str, headers: &Checkpoint) -> Result<()> {
    if EncoderOutline::read(headers).is_ok_and(|outline| !outline.is_causal) {
        let problem = Problem::new(format!("{name} is an encoder, which reads text and writes none"));
        return Err(Error::new(
            ErrorKind::Model,
            problem.remedy("use it to embed or to rerank, or name a language model"),
        ));
    }
    Ok(())
}

pub(super) fn warnings(checkpoint: &Checkpoint, tokenizer: Option<&Tokenizer>) -> Vec<String> {
    let of_tokenizer = tokenizer.and_then(|tokenizer| tokenizer.text().warning()).map(str::to_owned);
    [checkpoint.unused_adapter(), of_tokenizer, defaults::unused(checkpoint)].into_iter().flatten().collect()
}

/// A GGUF adapter or control vector does not say where its base model is.
fn refuse_addition(name: &str, headers: &Checkpoint) -> Result<()> {
    let says = |key, value| headers.gguf().is_some_and(|gguf| gguf.get(key).ok() == Some(Some(value)));
    let (what, option) = if says("general.type", "adapter") {
        ("an adapter", "lora")
    } else if says("general.architecture", "controlvector") {
        ("a control vector", "vector")
    } else {
        return Ok(());
    };
    let problem = Problem::new(format!("{name} is {what}, not a whole model"));
    let remedy = format!("name its base model, and give this as `{option}`");
    Err(Error::new(ErrorKind::Model, problem.remedy(remedy).about(option)))
}
