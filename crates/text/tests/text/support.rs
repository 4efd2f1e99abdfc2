use std::path::{Path, PathBuf};

use pellucid_checkpoint::{Checkpoint, Hub, Want, resolve};
use pellucid_text::{Chat, ChatTemplate, Prompt, Tokenizer};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
pub const GPT2: &str = "openai-community/gpt2";

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(1000) }
}

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

pub fn read_json(name: &str) -> Value {
    serde_json::from_str(&read(data(name))).unwrap()
}

/// A path within the folder that an environment variable names.
pub fn within(variable: &str, name: &str) -> PathBuf {
    Path::new(&std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"))).join(name)
}

/// A model's tokenizer and template, which are downloaded once.
pub fn downloaded(name: &str) -> Checkpoint {
    let folder = resolve(name, Want::Tokenizer, &Hub::from_env().unwrap(), |_| {}).unwrap();
    Checkpoint::open_without_weights(folder).unwrap()
}

pub fn load(path: impl AsRef<Path>) -> Tokenizer {
    Tokenizer::load(&Checkpoint::open_without_weights(path).unwrap()).unwrap()
}

/// One of the tiny tokenizers, with BOS, EOS and these further control tokens.
pub fn tiny(style: &str, controls: &[&str]) -> Tokenizer {
    let added =
        (1000..).zip(controls).map(|(id, text)| (format!("{id}"), json!({"content": text, "special": true})));
    let config = json!({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "added_tokens_decoder": Value::from_iter(added)});
    Tokenizer::from_json(&read(data(&format!("tokenizers/{style}.json"))), &config).unwrap()
}

pub fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

pub fn render(source: &str, messages: &[Value], tokenizer: &Tokenizer) -> pellucid_text::Result<Prompt> {
    ChatTemplate::new(source, tokenizer)?.render(&Chat { messages, ..Chat::default() }, tokenizer)
}

/// The control tokens among a prompt's ids.
pub fn controls(prompt: &Prompt, tokenizer: &Tokenizer) -> Vec<String> {
    let specials = prompt.ids.iter().filter(|&&id| tokenizer.is_special(id));
    specials.map(|&id| tokenizer.token_text(id).into()).collect()
}
