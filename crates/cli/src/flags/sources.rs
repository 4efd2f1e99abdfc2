//! The models and options of an index.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use pellucid_engine::{Embedder, Quantize, Result};
use pellucid_retrieval::{AskOptions, Index, SearchBy};

use super::{ComputeFlags, count, share};

/// The model of a command whose work is to embed.
#[derive(Clone, Debug, clap::Args)]
pub struct EmbedderFlags {
    /// The embedder: a hub name or a folder [default: an index's own, or sentence-transformers/all-MiniLM-L6-v2]
    #[arg(short, long, alias = "embedder", value_hint = clap::ValueHint::AnyPath, help_heading = "Model")]
    model: Option<String>,
    /// Quantize its weights as they load, to q8_0 or q4_0 [default: their stored precision]
    #[arg(long, value_name = "TYPE", help_heading = "Model")]
    quantize: Option<Quantize>,
    #[command(flatten)]
    compute: ComputeFlags,
}

impl EmbedderFlags {
    pub fn load(&self) -> Result<Embedder> {
        let builder = self.compute.builder(self.model.as_deref().unwrap_or(Embedder::DEFAULT));
        match self.quantize {
            Some(quantize) => builder.quantize(quantize).load_embedder(),
            None => builder.load_embedder(),
        }
    }

    /// The index with this embedder, if one was chosen, and otherwise with its own.
    pub fn attach(self, index: Index) -> Result<Index> {
        if self.model.is_some() || self.quantize.is_some() {
            return index.with_embedder(self.load()?);
        }
        IndexModels::default().attach(index, self.compute)
    }
}

/// The models of a command that searches.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct IndexModels {
    /// The embedder [default: the index's own]
    #[arg(long, value_name = "MODEL", value_hint = clap::ValueHint::AnyPath, help_heading = "Sources")]
    pub embedder: Option<String>,
    /// The reranker [default: cross-encoder/ms-marco-MiniLM-L6-v2]
    #[arg(long, value_name = "MODEL", value_hint = clap::ValueHint::AnyPath, help_heading = "Sources")]
    pub reranker: Option<String>,
}

impl IndexModels {
    /// Loads those that were named. The index loads the others when it needs them.
    pub fn attach(&self, mut index: Index, compute: ComputeFlags) -> Result<Index> {
        if let Some(name) = &self.embedder {
            index = index.with_embedder(compute.builder(name).load_embedder()?)?;
        }
        if let Some(name) = &self.reranker {
            index = index.with_reranker(compute.builder(name).load_reranker()?);
        }
        Ok(index.with_loader(move |name| compute.builder(name)))
    }
}

/// How a question is answered from an index.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct AskFlags {
    /// The most passages that the model is given [default: 3]
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Sources")]
    top: Option<usize>,
    /// What the search goes by [default: hybrid, which is both]
    #[arg(long, value_name = "WHAT", value_parser = search_by(), help_heading = "Sources")]
    by: Option<SearchBy>,
    /// Decline if the best source has a lower relevance than this, from 0 to 1 [default: 0.7]
    #[arg(long, value_name = "SCORE", value_parser = share, help_heading = "Sources")]
    decline_below: Option<f64>,
    #[command(flatten)]
    pub models: IndexModels,
}

impl AskFlags {
    pub fn options(&self) -> AskOptions {
        let mut options = AskOptions::default();
        options.top = self.top.unwrap_or(options.top);
        options.by = self.by.unwrap_or(options.by);
        options.decline_below = self.decline_below.unwrap_or(options.decline_below);
        options
    }
}

pub fn search_by() -> impl TypedValueParser<Value = SearchBy> {
    PossibleValuesParser::new(["hybrid", "words", "meaning"])
        .try_map(|word| serde_json::from_value::<SearchBy>(word.into()))
}
