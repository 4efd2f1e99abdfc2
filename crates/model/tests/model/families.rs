//! Every family against transformers' float32 logits.

use std::fs;
use std::path::Path;

use pellucid_model::{Forward, LoadOptions, Quantize};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::support::*;

/// The largest and the mean distance from the logits recorded in `expected/NAME.safetensors`.
fn distance(model: &Path, options: &LoadOptions, name: &str) -> (f32, f32) {
    let file = fs::read(fixture(&format!("expected/{name}.safetensors"))).unwrap();
    let expected = SafeTensors::deserialize(&file).unwrap();
    let words = |name| -> Vec<u32> {
        expected
            .tensor(name)
            .unwrap()
            .data()
            .as_chunks()
            .0
            .iter()
            .map(|&word| u32::from_le_bytes(word))
            .collect()
    };
    let mut model = load(model, options);
    let (logits, vocab) = (all_logits(&mut model, &words("tokens")), model.shape().vocab);
    let ours =
        words("positions").into_iter().flat_map(|position| &logits[position as usize * vocab..][..vocab]);
    let distances: Vec<f32> = ours.zip(words("logits")).map(|(a, b)| (a - f32::from_bits(b)).abs()).collect();
    assert!(distances.len() >= 24 * vocab && distances.iter().all(|distance| distance.is_finite()));
    (distances.iter().copied().fold(0.0, f32::max), distances.iter().sum::<f32>() / distances.len() as f32)
}

fn assert_matches(model: &Path, name: &str) {
    let (largest, _) = distance(model, &exact(), name);
    println!("{name}: {largest:e}");
    assert!(largest < 0.001, "{name} is off by {largest}");
}

fn config_v4(family: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(&format!("expected/{family}.config-v4.json"))).unwrap()).unwrap()
}

#[test]
fn safetensors_match_transformers() {
    FAMILIES.iter().for_each(|family| assert_matches(&folder(family), family));
}

#[test]
fn gguf_files_match_transformers() {
    for family in FAMILIES {
        let name =
            if ["mistral", "gemma3"].contains(&family) { format!("{family}.gguf") } else { family.into() };
        assert_matches(&fixture(&format!("gguf/{family}.gguf")), &name);
    }
}

#[test]
fn both_spellings_of_a_configuration_give_the_same_bits() {
    for family in FAMILIES {
        let old = edited(family, |config| *config = config_v4(family));
        let (mut old, mut new) = (load(old.path(), &exact()), load(&folder(family), &exact()));
        assert_eq!(old.digest(), new.digest(), "{family}");
        assert_eq!(
            bits(&all_logits(&mut old, &tokens(200, 0))),
            bits(&all_logits(&mut new, &tokens(200, 0)))
        );
    }
}

#[test]
fn a_tied_pair_loads_under_either_name_or_both() {
    for dropped in ["lm_head.weight", "model.embed_tokens.weight"] {
        let copy = edited("qwen3", |_| {});
        rename_tensors(copy.path(), |name| (name != dropped).then(|| name.to_owned()));
        assert_matches(copy.path(), "qwen3");
    }
}

#[test]
fn a_head_that_differs_is_used_even_if_the_configuration_says_tied() {
    assert_matches(edited("phi3", |config| config["tie_word_embeddings"] = json!(true)).path(), "phi3");
}

#[test]
fn the_text_model_inside_a_multimodal_gemma_runs() {
    let copy = edited("gemma3", |config| {
        *config = json!({"model_type": "gemma3", "text_config": config_v4("gemma3")})
    });
    rename_tensors(copy.path(), |name| Some(format!("language_model.{name}")));
    assert_matches(copy.path(), "gemma3");
}

#[test]
fn the_text_models_inside_newer_multimodal_ones_run_beside_their_other_parts() {
    for (family, wrapper, root, other_part) in [
        ("qwen3.5", "qwen3_5", "model.language_model.", "mtp.fc.weight"),
        ("qwen3.5-moe", "qwen3_5_moe", "model.language_model.", "model.visual.pos_embed.weight"),
        (
            "gemma4",
            "gemma4",
            "model.language_model.",
            "model.language_model.layers.3.self_attn.k_proj.weight",
        ),
        ("gemma4-moe", "gemma4", "model.language_model.", "model.audio_tower.output_proj.weight"),
        ("lfm2", "lfm2_vl", "model.language_model.", "model.multi_modal_projector.linear_1.weight"),
        ("ministral3", "mistral3", "language_model.model.", "vision_tower.ln_pre.weight"),
    ] {
        let copy = edited(family, |config| {
            *config = json!({"model_type": wrapper, "text_config": config_v4(family)})
        });
        rename_tensors(copy.path(), |name| {
            Some(name.strip_prefix("model.").map_or(name.into(), |name| format!("{root}{name}")))
        });
        add_tensor(copy.path(), other_part);
        assert_matches(copy.path(), family);
    }
}

#[test]
fn other_layouts_of_the_same_weights_match_transformers() {
    assert_matches(&fixture("gguf/qwen3.5-moe.fused.gguf"), "qwen3.5-moe");
    assert_matches(&fixture("models/qwen3.5-moe.stacked"), "qwen3.5-moe");
}

#[test]
fn mxfp4_experts_give_the_same_bits_from_safetensors_and_from_gguf() {
    let (safetensors, gguf) = (fixture("models/gpt-oss.mxfp4"), fixture("gguf/gpt-oss.mxfp4.gguf"));
    let [ours, converted] =
        [&safetensors, &gguf].map(|path| bits(&all_logits(&mut load(path, &exact()), &tokens(100, 0))));
    assert!(ours == converted);
    // The experts' inputs are rounded to 8 bits.
    let (_, mean) = distance(&safetensors, &exact(), "gpt-oss");
    assert!(mean < 0.05, "it is off by {mean} on average");
}

#[test]
fn long_rope_takes_its_short_factors_when_the_context_is_the_original_one() {
    for path in [folder("phi4"), fixture("gguf/phi4.gguf")] {
        let (largest, _) = distance(&path, &LoadOptions { context: Some(128), ..exact() }, "phi4.short");
        assert!(largest < 0.001, "it is off by {largest}");
    }
}

#[test]
fn gpt2_loads_without_its_prefix() {
    let copy = edited("gpt2", |_| {});
    rename_tensors(copy.path(), |name| Some(name.trim_start_matches("transformer.").to_owned()));
    assert_matches(copy.path(), "gpt2");
}

#[test]
fn quantizing_at_load_shrinks_the_weights_and_keeps_the_logits_near() {
    for family in FAMILIES {
        let options = |quantize| LoadOptions { quantize, ..exact() };
        let bytes = |quantize| load(&folder(family), &options(quantize)).summary().weight_bytes;
        assert!(
            bytes(Some(Quantize::Q4_0)) < bytes(Some(Quantize::Q8_0))
                && bytes(Some(Quantize::Q8_0)) < bytes(None)
        );
        // A wrong weight anywhere moves these logits by about their own size, which is above 1.
        let (_, mean) = distance(&folder(family), &options(Some(Quantize::Q8_0)), family);
        assert!(mean < 0.1, "{family} is off by {mean} on average");
    }
}

#[test]
fn yarn_stretches_a_context_that_the_configuration_leaves_short() {
    let copy = edited("yarn", |config| config["max_position_embeddings"] = json!(128));
    assert_eq!(load(copy.path(), &exact()).shape().context, 8 * 128);
}
