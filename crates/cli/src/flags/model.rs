//! Which model to load, and how.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use pellucid_engine::{Engine, EngineBuilder, Isa, KvType, Quantize, Speculate};
use pellucid_jobs::store::{Model, Run};

use super::count;
use crate::outcome::bad_input;
use crate::terminal::download_progress;

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// A builder that shows its downloads.
pub fn builder(name: &str) -> EngineBuilder {
    Engine::builder(name).progress(download_progress())
}

/// Refuses a model that cannot hold a conversation, on behalf of the flag or command that needs one.
pub fn require_chat_template(engine: &Engine, needed_by: &str) -> anyhow::Result<()> {
    if engine.tokenizer().has_chat_template() {
        return Ok(());
    }
    let way_out =
        "choose an instruction-tuned model, or let this one continue plain text with `pellucid run`";
    Err(bad_input(format!("{needed_by} needs a chat template, but {} has none\n  {way_out}", engine.name())))
}

#[derive(Clone, Debug, clap::Args)]
pub struct ModelName {
    /// A hub name (owner/name, owner/name@revision, owner/name:Q4_K_M), a folder or a .gguf file
    #[arg(short, long, env = "PELLUCID_MODEL", hide_env_values = true, default_value = DEFAULT_MODEL)]
    #[arg(value_hint = clap::ValueHint::AnyPath, help_heading = "Model")]
    model: String,
}

impl ModelName {
    pub fn as_str(&self) -> &str {
        or_default_model(&self.model)
    }
}

/// `PELLUCID_MODEL=` unsets the variable, as it does for other tools.
pub fn or_default_model(name: &str) -> &str {
    let unset = name.is_empty() && std::env::var_os("PELLUCID_MODEL").is_some_and(|value| value.is_empty());
    if unset { DEFAULT_MODEL } else { name }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ModelFlags {
    #[command(flatten)]
    name: ModelName,
    /// Quantize the weights as they load [default: their stored precision]
    #[arg(long, value_name = "TYPE", value_parser = one_of::<Quantize>(&["q8_0", "q4_0"]))]
    #[arg(ignore_case = true, help_heading = "Model")]
    quantize: Option<Quantize>,
    /// The precision of cached keys and values [default: f16]
    #[arg(long, value_name = "TYPE", value_parser = one_of::<KvType>(&["f16", "f32"]))]
    #[arg(ignore_case = true, help_heading = "Model")]
    kv: Option<KvType>,
    /// The most tokens of prompt and reply together [default: the model's]
    #[arg(long, value_name = "TOKENS", value_parser = count, allow_negative_numbers = true)]
    #[arg(help_heading = "Model")]
    context: Option<usize>,
    /// Threads to compute with [default: one a core]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    #[arg(help_heading = SPEED)]
    threads: Option<usize>,
    /// The most prompt tokens in one pass [default: 256]
    #[arg(long, value_name = "TOKENS", value_parser = count, allow_negative_numbers = true)]
    #[arg(help_heading = SPEED)]
    prefill_chunk: Option<usize>,
    /// The instruction set of the kernels
    #[arg(long, value_parser = one_of::<Isa>(&["auto", "scalar", "avx2", "avx512", "neon"]))]
    #[arg(ignore_case = true, help_heading = SPEED)]
    isa: Option<Isa>,
    /// Guess tokens ahead, to check several in one pass [default: lookup]
    #[arg(long, value_name = "HOW", value_parser = one_of::<Speculate>(&["off", "lookup"]))]
    #[arg(help_heading = SPEED)]
    speculate: Option<Speculate>,
}

const SPEED: &str = "Speed (none of these changes a result)";

/// Parses with `FromStr`, and lists the names in the help and in completions.
fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Into<Box<dyn std::error::Error + Send + Sync>>> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

impl ModelFlags {
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// For a command with options of its own to add.
    pub fn builder(&self) -> EngineBuilder {
        fn set<T>(
            to: EngineBuilder,
            value: Option<T>,
            how: fn(EngineBuilder, T) -> EngineBuilder,
        ) -> EngineBuilder {
            value.into_iter().fold(to, how)
        }
        let mut engine = builder(self.name());
        engine = set(engine, self.quantize, EngineBuilder::quantize);
        engine = set(engine, self.kv, EngineBuilder::kv);
        engine = set(engine, self.context, EngineBuilder::context);
        engine = set(engine, self.threads, EngineBuilder::threads);
        engine = set(engine, self.prefill_chunk, EngineBuilder::prefill_chunk);
        engine = set(engine, self.isa, EngineBuilder::isa);
        set(engine, self.speculate, EngineBuilder::speculate)
    }

    /// What a store notes, so that the model can be loaded again.
    pub fn to_stored(&self) -> Model {
        let (quantize, kv) = (self.quantize.map(|it| it.to_string()), self.kv.map(|it| it.to_string()));
        Model { name: self.name().to_owned(), quantize, kv }
    }

    /// These flags, with a stored run's values for those that were not given. An empty name was not.
    pub fn or_stored(&self, run: &Run) -> anyhow::Result<Self> {
        let Model { name, quantize, kv } = &run.model;
        Ok(Self {
            name: if self.name.model.is_empty() {
                ModelName { model: name.clone() }
            } else {
                self.name.clone()
            },
            quantize: self.quantize.or(quantize.as_deref().map(str::parse).transpose()?),
            kv: self.kv.or(kv.as_deref().map(str::parse).transpose()?),
            context: self.context.or(run.context()),
            ..self.clone()
        })
    }

    pub fn load(&self) -> pellucid_engine::Result<Engine> {
        self.builder().load()
    }
}
