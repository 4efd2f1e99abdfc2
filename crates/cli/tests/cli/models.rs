//! `models`, and model files as other tools write them.

use std::fs;

use serde_json::json;

use crate::hub::online;
use crate::mock_hub::{MockHub, NAME, WEIGHTS};
use crate::support::{assert_has, fixture, model_files, pellucid};

/// A GGUF fixture, with edits that leave its tensors where they are.
struct Gguf(Vec<u8>);

impl Gguf {
    fn of(family: &str) -> Self {
        Self(fs::read(fixture(&format!("gguf/{family}.gguf"))).unwrap())
    }

    /// Overwrites the bytes that start `skip` bytes after the start of `text`.
    fn overwrite(mut self, text: &str, skip: usize, bytes: &[u8]) -> Self {
        let at = skip + self.0.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
        self.0[at..at + bytes.len()].copy_from_slice(bytes);
        self
    }

    fn without(self, key: &str) -> Self {
        self.overwrite(key, 0, b"x")
    }

    /// Adds a key of a four-byte type, and another that pads the two to the file's alignment.
    fn with(mut self, key: &str, kind: u32, value: [u8; 4]) -> Self {
        let entry = |key: &str| {
            [&(key.len() as u64).to_le_bytes(), key.as_bytes(), &kind.to_le_bytes(), &value].concat()
        };
        let added = [entry(key), entry(&format!("{:_<1$}", self.0.len(), 96 - key.len()))].concat();
        self.0[16] += 2;
        self.0.splice(24..24, added);
        self
    }

    fn with_float(self, key: &str, value: f32) -> Self {
        self.with(key, 6, value.to_le_bytes())
    }
}

#[test]
fn show_describes_a_folder_and_a_gguf_alike() {
    let folder = pellucid("models show").arg(fixture("models/qwen2")).json();
    let gguf = pellucid("models show").arg(fixture("gguf/qwen2.gguf")).json();
    let config: serde_json::Value =
        serde_json::from_slice(&fs::read(fixture("models/qwen2/config.json")).unwrap()).unwrap();
    for (ours, theirs) in [
        ("family", "model_type"),
        ("layers", "num_hidden_layers"),
        ("hidden", "hidden_size"),
        ("vocab", "vocab_size"),
        ("context", "max_position_embeddings"),
    ] {
        assert_eq!((&folder[ours], &gguf[ours]), (&config[theirs], &config[theirs]), "{ours}");
    }
    let count = folder["parameters"].as_u64().unwrap();
    assert_eq!((&folder["types"], &folder["bytes"]), (&json!({"BF16": count}), &json!(2 * count)));
    assert_eq!((&gguf["types"], &gguf["bytes"]), (&json!({"F32": count}), &json!(4 * count)));

    let show = || pellucid("models show").arg(fixture("models/tiny-chat"));
    assert_has(&show().exits(0).stdout, &["llama", "BF16 100%", "4,096 tokens", "hermes", "with thinking"]);
    let template = fs::read_to_string(fixture("models/tiny-chat/chat_template.jinja")).unwrap();
    assert_eq!(show().arg("--template").exits(0).stdout, template);
}

#[test]
fn show_fetches_no_weights_and_rm_deletes_what_was_fetched() {
    let hub = MockHub::tiny_chat();
    let info = online(&hub, "models show").arg(NAME).json();
    assert_eq!(
        (&info["family"], &info["path"], &info["problem"]),
        (&json!("llama"), &json!(null), &json!(null))
    );
    assert!(!hub.take_downloads().contains(&WEIGHTS.to_owned()));

    online(&hub, "pull").exits(0);
    assert_has(&online(&hub, "models rm").arg(NAME).exits(0).stdout, &["removed acme/tiny", "kB freed"]);
    assert_eq!(online(&hub, "models").json(), json!([]));
    online(&hub, "models rm").arg(NAME).fails(2, &["not in the cache"]);
}

#[test]
fn a_gguf_that_cannot_run_is_refused_from_its_header_and_listed_so() {
    // After a vector's name come its rank and its length, and then its type.
    let ternary = Gguf::of("qwen2").overwrite("output_norm.weight", 18 + 4 + 8, &[34]);
    let unknown_words = Gguf::of("qwen2").overwrite("gpt-2", 0, b"novel");
    for (Gguf(bytes), cause) in [(ternary, "TQ1_0"), (unknown_words, "novel")] {
        let hub = MockHub::new([("m-Q4_K_M.gguf".to_owned(), bytes.clone())]);
        online(&hub, "run Hi").fails(2, &[cause]);
        online(&hub, "pull").fails(2, &[cause]);
        assert!(!hub.cached("blobs").exists());
        hub.assert_sound_for_python();
        assert_has(&online(&hub, "models").exits(0).stdout, &["acme/tiny:Q4_K_M", "no: ", cause]);
        let info = pellucid("models show m.gguf").file("m.gguf", bytes).json();
        assert_eq!(info["family"], "qwen2");
        assert_has(info["problem"].as_str().unwrap(), &[cause]);
    }
}

#[test]
fn a_ggufs_sampling_defaults_are_those_of_its_folder() {
    let gguf = Gguf::of("qwen2")
        .with_float("general.sampling.temp", 0.6)
        .with_float("general.sampling.top_p", 0.95)
        .with_float("general.sampling.penalty_repeat", 1.05)
        .with("general.sampling.top_k", 5, 20_i32.to_le_bytes())
        .with("general.sampling.mirostat", 5, 2_i32.to_le_bytes());
    let expected = json!({"temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.05});
    assert_eq!(pellucid("models show m.gguf").file("m.gguf", &gguf.0).json()["defaults"], expected);

    let ran = pellucid("run Hi -m m.gguf --max-tokens 1 --top-k 3 --json").file("m.gguf", &gguf.0).exits(0);
    let settings = ran.json()["pellucid"]["settings"].take();
    assert_eq!([&settings["temperature"], &settings["top_k"]], [&json!(0.6), &json!(3)]);
    assert_has(&ran.stderr, &["warning:", "general.sampling.mirostat"]);
}

#[test]
fn ollamas_gemma3_gives_the_logits_of_llama_cpps() {
    // The fixture has Gemma 3's real rotary settings, so what Ollama assumes in their place is the same.
    let keys = ["freq_base", "freq_base_swa", "scaling.type", "scaling.factor"]
        .map(|key| format!("gemma3.rope.{key}"));
    let ollama = keys.iter().fold(Gguf::of("gemma3"), |gguf, key| gguf.without(key));
    let ollama = ollama
        .without("gemma3.attention.layer_norm_rms_epsilon")
        .without("gemma3.context_length")
        .with("gemma3.context_length", 4, 131_072_u32.to_le_bytes())
        .with_float("gemma3.final_logit_softcapping", 30.0);
    let score =
        |gguf: &Gguf| pellucid("score -m m.gguf").arg("The tide comes in.").file("m.gguf", &gguf.0).json();
    assert_eq!(score(&ollama), score(&Gguf::of("gemma3")));

    let chat =
        pellucid("run Hi --system Brief -m m.gguf --max-tokens 1 --trace 1").file("m.gguf", &ollama.0).json();
    let turns = "<|endoftext|><start_of_turn>user\nBrief\n\nHi<end_of_turn>\n<start_of_turn>model\n";
    assert_eq!(chat["pellucid"]["prompt"], turns);
}

#[test]
fn an_adapter_beside_the_weights_is_named() {
    let adapter = ("adapter_config.json".to_owned(), b"{}".to_vec());
    let hub = MockHub::new(model_files("tiny-chat").into_iter().chain([adapter]));
    assert_has(&online(&hub, "run Hi --max-tokens 1").exits(0).stderr, &["warning:", "adapter_config.json"]);
    assert!(!pellucid("run Hi --max-tokens 1").exits(0).stderr.contains("adapter"));
}

#[test]
fn ollamas_ministral_gives_the_logits_of_llama_cpps() {
    let ollama = Gguf::of("ministral3")
        .without("mistral3.attention.temperature_scale")
        .without("mistral3.rope.scaling.yarn_log_multiplier")
        .with_float("mistral3.rope.scaling_beta", 0.1)
        .with_float("mistral3.rope.scaling.mscale_all_dim", 1.0);
    let score = |gguf: &Gguf| {
        pellucid("score -m m.gguf").arg("The tide comes in. ".repeat(15)).file("m.gguf", &gguf.0).json()
    };
    assert_eq!(score(&ollama), score(&Gguf::of("ministral3")));
}

#[test]
fn show_counts_two_weights_in_each_byte_of_mxfp4() {
    let show = |path| pellucid("models show").arg(fixture(path)).json();
    assert_eq!(show("models/gpt-oss.mxfp4")["parameters"], show("gguf/gpt-oss.mxfp4.gguf")["parameters"]);
}
