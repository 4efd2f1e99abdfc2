//! What each value of `tokenizer.ggml.pre` stands for.
//!
//! GGUF keeps only a name for the way in which a model cuts text into words. The wrong way still gives
//! fluent text, from ids that the model was not trained on, so an unknown name is refused.

use serde_json::{Value, json};

use crate::{Error, Result};

const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN35: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const O200K: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

pub(super) struct PreTokenizer {
    names: &'static [&'static str],
    /// Each cuts the words that the one before it left.
    patterns: &'static [&'static str],
    composes_accents: bool,
    pub whole_words: bool,
    pub adds_bos: bool,
}

const PLAIN: PreTokenizer =
    PreTokenizer { names: &[], patterns: &[], composes_accents: false, whole_words: false, adds_bos: false };

const KNOWN: &[PreTokenizer] = &[
    PreTokenizer { names: &["gpt-2", "granite-docling"], patterns: &[GPT2], ..PLAIN },
    PreTokenizer {
        names: &["smollm", "starcoder", "refact", "command-r"],
        patterns: &[r"\p{N}", GPT2],
        ..PLAIN
    },
    PreTokenizer {
        names: &["llama-bpe", "llama3", "llama-v3", "lfm2"],
        patterns: &[LLAMA3],
        whole_words: true,
        adds_bos: true,
        ..PLAIN
    },
    // SmolLM3's: Llama 3's tokenizer without its BOS.
    PreTokenizer { names: &["smaug-bpe"], patterns: &[LLAMA3], whole_words: true, ..PLAIN },
    PreTokenizer { names: &["dbrx"], patterns: &[LLAMA3], ..PLAIN },
    PreTokenizer {
        names: &["qwen2", "deepseek-r1-qwen"],
        patterns: &[QWEN2],
        composes_accents: true,
        ..PLAIN
    },
    PreTokenizer { names: &["qwen35"], patterns: &[QWEN35], composes_accents: true, ..PLAIN },
    // gpt-oss's and Phi-4-mini's.
    PreTokenizer { names: &["gpt-4o"], patterns: &[O200K], whole_words: true, ..PLAIN },
    PreTokenizer {
        names: &["tekken", "pixtral"],
        patterns: &[TEKKEN],
        whole_words: true,
        adds_bos: true,
        ..PLAIN
    },
];

pub(super) fn find(name: &str) -> Result<&'static PreTokenizer> {
    KNOWN.iter().find(|known| known.names.contains(&name)).ok_or_else(|| Error::Unsupported {
        what: "pre-tokenizer",
        name: name.into(),
        supported: KNOWN.iter().map(|known| known.names.join(", ")).collect::<Vec<_>>().join(", "),
    })
}

impl PreTokenizer {
    /// The normalizer, as `tokenizer.json` would have it.
    pub fn normalizer(&self) -> Value {
        if self.composes_accents { json!({"type": "NFC"}) } else { Value::Null }
    }

    /// The pre-tokenizer, as `tokenizer.json` would have it.
    pub fn pre_tokenizer(&self) -> Value {
        let split = |pattern| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
        let steps: Vec<Value> = self.patterns.iter().map(split).chain([bytes]).collect();
        json!({"type": "Sequence", "pretokenizers": steps})
    }
}
