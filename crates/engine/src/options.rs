//! The options that a model is loaded with. Each is described once, and front ends list them from here.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pellucid_model::{Isa, KvType, Quantize};

use crate::{Error, NamedFile, Result, Speculate};

/// One field of [`EngineOptions`], as a front end shows it.
#[derive(Clone, Copy, Debug)]
pub struct LoadOption {
    /// The field's name.
    pub name: &'static str,
    /// What the option affects.
    pub group: LoadGroup,
    /// A word that stands for its value in a usage line.
    pub placeholder: &'static str,
    /// The values that it takes. A number has none.
    pub words: &'static [&'static str],
    /// What it does.
    pub help: &'static str,
    /// What holds when it is not given, in words.
    pub default: &'static str,
}

/// What an option affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadGroup {
    /// It can change a reply.
    Model,
    /// It changes only how fast a reply comes.
    Speed,
    /// It bounds what all requests together may hold.
    Capacity,
}

macro_rules! load_options {
    ($(#[doc = $help:literal] $name:ident: $type:ty, $group:ident, $placeholder:literal, $words:expr, $default:literal;)*) => {
        /// How to load a model. An option that is `None` has its default.
        #[derive(Clone, Debug, Default)]
        pub struct EngineOptions {
            $(#[doc = $help] pub $name: Option<$type>,)*
            /// LoRA adapters to load.
            pub lora: Vec<NamedFile>,
            /// Whether even a lone one applies only to the requests that name it.
            pub lora_by_name: bool,
            /// Control vectors to load.
            pub vector: Vec<NamedFile>,
            /// The `steer` of a request that gives none.
            pub steer: BTreeMap<String, f64>,
        }

        impl EngineOptions {
            /// Every option.
            pub const ALL: &[LoadOption] = &[$(LoadOption {
                name: stringify!($name),
                group: LoadGroup::$group,
                placeholder: $placeholder,
                words: &$words,
                help: $help.trim_ascii(),
                default: $default,
            }),*];

            /// Reads one option from text.
            ///
            /// # Errors
            /// If there is no such option, or the text is not one of its values.
            pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
                let refusal = |error: &dyn std::error::Error| Error::invalid(name, error.to_string());
                match name {
                    $(stringify!($name) => self.$name = Some(text.parse::<$type>().map_err(|it| refusal(&it))?),)*
                    _ => return Err(Error::invalid(name, format!("`{name}` is not a load option"))),
                }
                Ok(())
            }
        }
    };
}

load_options! {
    /// Quantize the weights as they load.
    quantize: Quantize, Model, "TYPE", ["q8_0", "q4_0"], "their stored precision";
    /// The precision of cached keys and values.
    kv: KvType, Model, "TYPE", ["f16", "f32", "q8_0"], "f16";
    /// The most tokens of prompt and reply together.
    context: usize, Model, "TOKENS", [], "the model's";
    /// A file of Jinja that replaces the model's chat template.
    chat_template: PathBuf, Model, "FILE", [], "the model's";
    /// Threads to compute with.
    threads: usize, Speed, "N", [], "one a physical core";
    /// The most prompt tokens in one pass.
    prefill_chunk: usize, Speed, "TOKENS", [], "256";
    /// The instruction set of the kernels.
    isa: Isa, Speed, "ISA", ["auto", "scalar", "avx2", "avx512bw", "avx512", "neon"], "the best that this CPU has";
    /// Guess tokens ahead from the text so far, to check several in one pass.
    speculate: Speculate, Speed, "HOW", ["off", "lookup"], "lookup";
    /// A smaller model with the same tokenizer, which guesses tokens ahead too.
    draft: String, Speed, "MODEL", [], "none";
    /// The most bytes of keys and values.
    kv_memory: u64, Capacity, "SIZE", [], "half of the free memory";
    /// The most bytes that requests hold besides their keys and values.
    request_memory: u64, Capacity, "SIZE", [], "a third of the free memory";
    /// How many requests may wait for their first pass.
    max_queue: usize, Capacity, "N", [], "any number";
}

impl EngineOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let counts = [
            ("threads", self.threads),
            ("context", self.context),
            ("prefill_chunk", self.prefill_chunk),
            ("max_queue", self.max_queue),
        ];
        match counts.into_iter().find(|&(_, count)| count == Some(0)) {
            Some((name, _)) => Err(Error::invalid(name, format!("`{name}` is 0, but must be at least 1"))),
            None => Ok(()),
        }
    }
}
