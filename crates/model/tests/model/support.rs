//! Fixtures, and the plainest way to drive a model.

use std::fs;
use std::path::{Path, PathBuf};

use pellucid_checkpoint::Checkpoint;
use pellucid_model::{
    Decoder, Forward, ForwardOutput, KvType, LoadOptions, ModelError, PAGE_TOKENS, Span, StateSpan,
};
use safetensors::SafeTensors;
use serde_json::Value;
use tempfile::TempDir;

pub const FAMILIES: [&str; 23] = [
    "llama2",
    "llama3",
    "linear",
    "yarn",
    "mistral",
    "qwen2",
    "qwen3",
    "qwen3-moe",
    "gemma3",
    "phi3",
    "smollm3",
    "gpt2",
    "granite",
    "granite4",
    "qwen3.5",
    "qwen3.5-moe",
    "lfm2",
    "lfm2-moe",
    "gemma4",
    "gemma4-moe",
    "gpt-oss",
    "ministral3",
    "phi4",
];

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(path)
}

pub fn folder(family: &str) -> PathBuf {
    fixture(&format!("models/{family}"))
}

pub fn exact() -> LoadOptions {
    LoadOptions { kv: KvType::F32, threads: Some(1), ..LoadOptions::default() }
}

pub fn try_load(path: &Path, options: &LoadOptions) -> Result<Decoder, ModelError> {
    Decoder::load(&Checkpoint::open(path)?, options)
}

pub fn load(path: &Path, options: &LoadOptions) -> Decoder {
    try_load(path, options).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A copy of a family's checkpoint with an edited configuration.
pub fn edited(family: &str, edit: impl FnOnce(&mut Value)) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in fs::read_dir(folder(family)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let path = copy.path().join("config.json");
    let mut config = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut config);
    fs::write(path, config.to_string()).unwrap();
    copy
}

/// Renames a copied checkpoint's tensors, and drops those that get no name.
pub fn rename_tensors(folder: &Path, rename: impl Fn(&str) -> Option<String>) {
    let path = folder.join("model.safetensors");
    let bytes = fs::read(&path).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    let renamed = tensors.into_iter().filter_map(|(name, tensor)| Some((rename(&name)?, tensor)));
    fs::write(path, safetensors::serialize(renamed, None).unwrap()).unwrap();
}

/// Adds a tensor to a copied checkpoint.
pub fn add_tensor(folder: &Path, name: &str) {
    let path = folder.join("model.safetensors");
    let bytes = fs::read(&path).unwrap();
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.push((name.into(), tensors[0].1.clone()));
    fs::write(path, safetensors::serialize(tensors, None).unwrap()).unwrap();
}

/// Tokens that every fixture's vocabulary has.
pub fn tokens(count: usize, seed: u32) -> Vec<u32> {
    (1..=count as u32).map(|i| (i * i).wrapping_add(seed).wrapping_mul(2_654_435_761) >> 24).collect()
}

pub fn pages_for(tokens: usize, first: u32) -> Vec<u32> {
    (first..).take(tokens.div_ceil(PAGE_TOKENS)).collect()
}

/// What a span takes its other fields from, if it leaves nothing before `commit` open.
pub fn committing(commit: usize) -> Span<'static> {
    Span { state: StateSpan { id: 0, commit }, ..Span::default() }
}

/// Every position's logits, from one pass.
pub fn all_logits(model: &mut Decoder, tokens: &[u32]) -> Vec<f32> {
    let (pages, mut output) = (pages_for(tokens.len(), 0), ForwardOutput::default());
    model.forward(
        &[Span { tokens, start: 0, pages: &pages, logit_rows: tokens.len(), ..committing(tokens.len()) }],
        &mut output,
    );
    output.logits
}

pub fn bits(values: &[f32]) -> Vec<u32> {
    assert!(values.iter().all(|value| value.is_finite()));
    values.iter().map(|value| value.to_bits()).collect()
}
