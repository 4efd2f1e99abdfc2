//! What cannot run is refused by name, and never guessed at.

use std::fs;

use pellucid_checkpoint::Checkpoint;
use pellucid_model::{Decoder, Forward, LoadOptions, Quantize};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::support::*;

#[test]
fn a_bad_configuration_is_refused_with_its_cause() {
    let cases = [
        ("llama3", "model_type", json!("mamba"), "the architecture \"mamba\" is not supported"),
        ("llama3", "model_type", json!(null), "`model_type` is missing"),
        ("llama3", "rope_scaling", json!({"type": "dynamic", "factor": 2}), "\"dynamic\" is not supported"),
        ("llama3", "rope_parameters", json!({"rope_type": "mrope"}), "\"mrope\" is not supported"),
        ("phi3", "rope_scaling", json!({"type": "yarn", "long_factor": [1]}), "a list of 8 positive numbers"),
        ("qwen3.5-moe", "linear_num_key_heads", json!(3), "4 value heads cannot share 3"),
        ("lfm2", "layer_types", json!(["conv", "conv", "conv"]), "no layer attends"),
        ("gemma4-moe", "num_kv_shared_layers", json!(1), "no keys and values to share"),
        ("llama3", "hidden_act", json!("relu2"), "the activation \"relu2\""),
        ("llama3", "quantization_config", json!({"quant_method": "awq"}), "`quantization_config`"),
        ("gemma3", "final_logit_softcapping", json!(30.0), "`final_logit_softcapping`"),
        ("gemma3", "layer_types", json!(["full_attention"]), "each of the 6 layers"),
        ("llama3", "hidden_size", json!("64"), "`hidden_size` is \"64\""),
        ("llama3", "num_attention_heads", json!(0), "`num_attention_heads` is 0"),
        ("llama3", "num_key_value_heads", json!(3), "4 attention heads cannot share 3"),
        ("llama3", "head_dim", json!(24), "head of 24 dimensions"),
        ("llama3", "rms_norm_eps", json!(-1), "`rms_norm_eps` is -1"),
        ("llama3", "num_hidden_layers", json!(1_000_000), "the limit is 1024"),
        ("llama3", "num_hidden_layers", json!(3), "\"model.layers.2.input_layernorm.weight\" is missing"),
        ("llama3", "num_hidden_layers", json!(1), "\"model.layers.1.input_layernorm.weight\" has no place"),
        ("llama3", "vocab_size", json!(16_000_000), "[288, 64], but should have [16000000, 64]"),
        ("llama3", "attention_bias", json!(true), "q_proj.bias\" is missing"),
        ("llama3", "tie_word_embeddings", json!(false), "\"lm_head.weight\" is missing"),
        ("qwen3", "model_type", json!("llama"), "k_norm.weight\" has no place"),
        ("granite4", "layer_types", json!(["mamba", "attention"]), "with Mamba layers"),
        ("qwen3-moe", "num_experts_per_tok", json!(7), "goes to 7 experts, but there are 6"),
    ];
    for (family, key, value, cause) in cases {
        let copy = edited(family, |config| config[key] = value);
        let message =
            try_load(copy.path(), &exact()).err().unwrap_or_else(|| panic!("{key} loaded")).to_string();
        assert!(message.contains(cause), "{key}: {message}");
    }
}

#[test]
fn a_model_that_cannot_fit_is_refused_with_a_way_out() {
    let checkpoint = Checkpoint::open(folder("llama2")).unwrap();
    let unquantized = load(&folder("llama2"), &LoadOptions::default()).summary().weight_bytes;
    let within = |quantize| {
        Decoder::load_within(
            &checkpoint,
            &LoadOptions { quantize, ..LoadOptions::default() },
            Some(unquantized),
        )
    };
    let message = within(None).err().unwrap().to_string();
    assert!(message.contains("this model needs") && message.contains("`quantize`"), "{message}");
    assert!(within(Some(Quantize::Q4_0)).is_ok());
}

#[test]
fn a_thread_count_out_of_range_is_refused() {
    for threads in [0, 100_000] {
        let error =
            try_load(&folder("llama2"), &LoadOptions { threads: Some(threads), ..exact() }).err().unwrap();
        assert_eq!(error.to_string(), format!("`threads` is {threads}, but must be from 1 to 1024"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The hyperparameters lie in the first kilobyte, and the tensors' shapes after the vocabulary.
    #[test]
    fn a_gguf_with_a_damaged_header_is_refused_or_runs(
        family in prop::sample::select(&FAMILIES[..]),
        damage in prop::collection::vec((prop_oneof![0..1000usize, 0..12_000usize], any::<u8>()), 1..3),
    ) {
        let mut bytes = fs::read(fixture(&format!("gguf/{family}.gguf"))).unwrap();
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        let file = tempfile::Builder::new().suffix(".gguf").tempfile().unwrap();
        fs::write(file.path(), bytes).unwrap();
        match try_load(file.path(), &exact()) {
            Ok(mut model) => prop_assert_eq!(all_logits(&mut model, &[0]).len(), model.shape().vocab),
            Err(error) => prop_assert!(error.to_string().len() < 2000, "{error}"),
        }
    }
}

#[test]
fn a_classifier_is_not_run_as_if_it_generated_text() {
    let copy = edited("qwen3", |_| {});
    rename_tensors(copy.path(), |name| Some(name.replace("lm_head", "score")));
    let message = try_load(copy.path(), &exact()).err().unwrap().to_string();
    assert!(message.contains("\"score.weight\" has no place"), "{message}");
}

#[test]
fn a_model_with_only_its_experts_quantized_is_told_that_the_rest_can_shrink() {
    let checkpoint = Checkpoint::open(fixture("models/gpt-oss.mxfp4")).unwrap();
    let error = Decoder::load_within(&checkpoint, &LoadOptions::default(), Some(1)).err().unwrap();
    assert!(error.to_string().contains("all but the experts"), "{error}");
}
