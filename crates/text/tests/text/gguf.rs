use std::path::Path;

use pellucid_checkpoint::Checkpoint;
use pellucid_text::{ChatTemplate, Encode, Tokenizer, Utf8Decoder};
use serde_json::{Value, json};

use crate::support::{load, read, within};

/// Checks llama.cpp's test vectors, which lie beside the vocabulary, and that each decodes to its text.
fn assert_vectors(path: &Path) {
    let tokenizer = load(path);
    let (texts, ids) = (read(path.with_extension("gguf.inp")), read(path.with_extension("gguf.out")));
    let texts: Vec<_> = texts.split_terminator("\n__ggml_vocab_test__\n").collect();
    assert!(texts.len() > 40 && texts.len() == ids.lines().count());
    for (text, ids) in texts.into_iter().zip(ids.lines()) {
        // Qwen3.5's own tokenizer composes accents first. llama.cpp does not, and recorded its own ids for these.
        if path.ends_with("ggml-vocab-qwen35.gguf")
            && text.contains(|it| ('\u{300}'..'\u{370}').contains(&it))
        {
            let [whole, parts] = ["é", "e\u{301}"].map(|it| tokenizer.encode_with(it, Encode::default()));
            assert_eq!(parts, whole);
            continue;
        }
        let ids: Vec<u32> = ids.split_whitespace().map(|id| id.parse().unwrap()).collect();
        assert_eq!(tokenizer.encode_with(text, Encode::default()), ids, "{}: {text:?}", path.display());

        let mut decoder = Utf8Decoder::default();
        let streamed: String = ids.iter().map(|&id| decoder.push(tokenizer.token_bytes(id))).collect();
        let prefix = if tokenizer.adds_space_prefix() && !text.is_empty() { " " } else { "" };
        assert_eq!(streamed, format!("{prefix}{text}"));
        assert_eq!(streamed, tokenizer.decode(&ids));
    }
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn public_data_tokenizes_exactly_and_decodes_token_by_token() {
    let folder = within("PELLUCID_TEST_DATA", "vocab");
    for name in ["gpt-2", "llama-spm", "phi-3"] {
        assert_vectors(&folder.join(format!("ggml-vocab-{name}.gguf")));
    }
}

#[test]
#[ignore = "needs PELLUCID_PEER"]
fn the_peers_vectors_tokenize_exactly() {
    let folder = within("PELLUCID_PEER", "source/models");
    for name in ["qwen2", "llama-bpe", "starcoder", "refact", "command-r", "qwen35", "gemma-4"] {
        assert_vectors(&folder.join(format!("ggml-vocab-{name}.gguf")));
    }
}

#[test]
#[ignore = "needs PELLUCID_PEER"]
fn the_peers_gemma4_keeps_its_tags_from_users_and_ends_its_turns() {
    let tokenizer = load(within("PELLUCID_PEER", "source/models/ggml-vocab-gemma-4.gguf"));
    assert_eq!(tokenizer.encode(r#"<|tool_call><|"|><channel|>"#), [2, 48, 52, 101]);
    assert!(tokenizer.encode_with("<|tool_call>", Encode::default()).len() > 1);
    assert_eq!(tokenizer.end_ids(), [1, 106]);
}

#[test]
fn a_converted_vocabulary_gives_the_ids_of_its_tokenizer_json() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let text = read(fixtures.join("prose.txt")) + " 12345 naïve\t🦀<|endoftext|>";
    let converted = load(fixtures.join("gguf/llama3.gguf"));
    let ids = converted.encode(&text);
    assert_eq!(ids, load(fixtures.join("models/llama3")).encode(&text));
    assert!(ids.len() < text.len() && ids.ends_with(&[0]));
    assert!(converted.decode(&ids[..ids.len() - 1]) + "<|endoftext|>" == text);
}

/// Checks a vocabulary's vectors once `edit` has changed the bytes that start at `text`.
fn assert_vectors_after(path: &Path, text: &str, edit: impl FnOnce(&mut [u8])) {
    let (mut bytes, folder) = (std::fs::read(path).unwrap(), tempfile::tempdir().unwrap());
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    edit(&mut bytes[at..]);
    let copy = folder.path().join("edited.gguf");
    std::fs::write(&copy, bytes).unwrap();
    for vectors in ["gguf.inp", "gguf.out"] {
        std::fs::copy(path.with_extension(vectors), copy.with_extension(vectors)).unwrap();
    }
    assert_vectors(&copy);
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn public_data_tokenizes_exactly_without_its_scores() {
    let (path, key) =
        (within("PELLUCID_TEST_DATA", "vocab/ggml-vocab-llama-spm.gguf"), "tokenizer.ggml.scores");
    assert_vectors_after(&path, key, |bytes| {
        // The list follows its key, two types and its length.
        let scores = bytes[key.len() + 16..].chunks_mut(4).take(32_000);
        scores.for_each(|score| score.copy_from_slice(&(-1000_f32).to_le_bytes()));
    });
}

#[test]
#[ignore = "needs PELLUCID_PEER"]
fn the_peers_llama3_tokenizes_exactly_as_smollm3_and_ollama_label_it() {
    let path = within("PELLUCID_PEER", "source/models/ggml-vocab-llama-bpe.gguf");
    let (key, name) = ("tokenizer.ggml.pre", b"smaug-bpe");
    assert_vectors_after(&path, key, |bytes| bytes[key.len() + 12..][..name.len()].copy_from_slice(name));
    assert_vectors_after(&path, key, |bytes| bytes[0] = b'x');
}

/// Appends a GGUF value, and returns its type.
fn write_value(file: &mut Vec<u8>, value: &Value) -> u32 {
    let (kind, bytes) = match value {
        Value::Bool(flag) => (7, vec![u8::from(*flag)]),
        Value::Number(number) if number.is_f64() => {
            (6, (number.as_f64().unwrap() as f32).to_le_bytes().into())
        }
        Value::Number(number) => (5, (number.as_i64().unwrap() as i32).to_le_bytes().into()),
        Value::String(text) => (8, [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()),
        _ => {
            let (items, mut bytes) = (value.as_array().unwrap(), Vec::new());
            let kind = items.iter().fold(8, |_, item| write_value(&mut bytes, item));
            (9, [&kind.to_le_bytes()[..], &(items.len() as u64).to_le_bytes(), &bytes].concat())
        }
    };
    file.extend(bytes);
    kind
}

/// A GGUF file with a tiny byte-level vocabulary, and `changes` under `tokenizer.`; null removes a key.
fn checkpoint(changes: Value) -> Checkpoint {
    let mut fields = json!({
        "ggml.model": "gpt2", "ggml.pre": "gpt-2", "ggml.tokens": ["1", "2", "12", "<|im_end|>", "[PAD4]"],
        "ggml.token_type": [1, 1, 1, 3, 5], "ggml.merges": ["1 2"],
    });
    let fields = fields.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    let mut bytes = [&b"GGUF\x03\0\0\0"[..], &[0; 8], &(fields.len() as u64).to_le_bytes()].concat();
    for (key, value) in fields {
        write_value(&mut bytes, &format!("tokenizer.{key}").into());
        let mut body = Vec::new();
        bytes.extend(write_value(&mut body, value).to_le_bytes());
        bytes.extend(body);
    }
    let file = tempfile::Builder::new().suffix(".gguf").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Checkpoint::open_without_weights(&file).unwrap()
}

#[test]
fn the_pre_tokenizer_is_chosen_by_name() {
    let encode = |name| Tokenizer::load(&checkpoint(json!({"ggml.pre": name}))).unwrap().encode("1212");
    assert_eq!(encode("gpt-2"), [2, 2]);
    assert_eq!(encode("granite-docling"), [2, 2]);
    assert_eq!(encode("smollm"), [0, 1, 0, 1]);
    assert_eq!(encode("llama-bpe"), [2, 0, 1]);
}

#[test]
fn a_gguf_names_its_ends_and_its_template() {
    let checkpoint = checkpoint(json!({"ggml.eos_token_id": 1, "chat_template": "{{ eos_token }}"}));
    let tokenizer = Tokenizer::load(&checkpoint).unwrap();
    assert_eq!(tokenizer.end_ids(), [1, 3]);
    assert!(tokenizer.is_special(4) && tokenizer.token_bytes(4).is_empty());
    assert_eq!(ChatTemplate::load(&checkpoint, &tokenizer).unwrap().unwrap().source(), "{{ eos_token }}");
}

#[test]
fn sentencepiece_joins_the_best_score_first_and_falls_back_to_bytes() {
    let encode = |text, scores| {
        let fields = json!({
            "ggml.model": "llama", "ggml.tokens": ["<s>", "<0x21>", "▁", "a", "b", "▁a", "ab"],
            "ggml.token_type": [3, 6, 1, 1, 1, 1, 1], "ggml.scores": scores, "ggml.bos_token_id": 0,
        });
        Tokenizer::load(&checkpoint(fields)).unwrap().encode(text)
    };
    assert_eq!(encode("ab!", [0.0, 0.0, 0.0, 0.0, 0.0, -1.0, -2.0]), [0, 5, 4, 1]);
    assert_eq!(encode("ab!", [0.0, 0.0, 0.0, 0.0, 0.0, -2.0, -1.0]), [0, 2, 6, 1]);
}

fn sentencepiece(tokens: &[&str], mut changes: Value) -> Tokenizer {
    let kind = |token: &&str| if token.starts_with('[') { 3 } else { 1 };
    changes["ggml.model"] = "llama".into();
    changes["ggml.tokens"] = tokens.into();
    changes["ggml.token_type"] = tokens.iter().map(kind).collect();
    Tokenizer::load(&checkpoint(changes)).unwrap()
}

#[test]
fn equal_scores_give_way_to_the_merges_or_else_to_the_ids_with_a_warning() {
    let (tokens, scores) = (["▁", "a", "b", "ab", "▁a"], [-1000.0; 5]);
    let listed = sentencepiece(&tokens, json!({"ggml.scores": scores, "ggml.merges": ["a b", "▁ a"]}));
    let inferred = sentencepiece(&tokens, json!({"ggml.scores": scores, "ggml.merges": null}));
    assert_eq!((listed.encode("ab"), listed.warning()), (vec![0, 3], None));
    assert_eq!(inferred.encode("ab"), [0, 3]);
    assert!(inferred.warning().unwrap().contains("same score"));
}

#[test]
fn turn_markers_of_the_normal_type_are_control_tokens() {
    let tokens = ["▁", "a", "<start_of_turn>", "<end_of_turn>"];
    let gemma =
        sentencepiece(&tokens, json!({"ggml.scores": [0.0, 0.0, 0.0, 0.0], "ggml.add_space_prefix": false}));
    assert_eq!(gemma.encode("<start_of_turn>a<end_of_turn>"), [2, 1, 3]);
    assert_eq!((gemma.end_ids(), gemma.is_special(2)), (&[3][..], true));
}

#[test]
fn mistral_puts_no_space_after_a_control_token_as_llama_2_does() {
    let encode = |control, text: &str| {
        let tokenizer =
            sentencepiece(&["▁", "a", "▁a", control], json!({"ggml.scores": [0.0, 0.0, -1.0, 0.0]}));
        tokenizer.encode(&text.replace('#', control))
    };
    assert_eq!([encode("[INST]", "# a"), encode("[INST]", "a#a")], [vec![3, 2], vec![2, 3, 1]]);
    assert_eq!([encode("[OTHER]", "# a"), encode("[OTHER]", "a#a")], [vec![3, 0, 2], vec![2, 3, 2]]);
}

#[test]
fn llama_3_takes_a_word_whole_also_as_smollm3_and_ollama_label_it() {
    for name in [json!("llama-bpe"), json!("smaug-bpe"), json!("default"), Value::Null] {
        let tokens = ["a", "b", "ab", "<|start_header_id|>", "<|eot_id|>"];
        let fields = json!({"ggml.pre": name, "ggml.tokens": tokens, "ggml.token_type": [1, 1, 1, 3, 3], "ggml.merges": []});
        assert_eq!(Tokenizer::load(&checkpoint(fields)).unwrap().encode("ab"), [2], "{name}");
    }
}

#[test]
fn an_unknown_or_inconsistent_tokenizer_is_refused_by_name() {
    for (changes, cause) in [
        (json!({"ggml.pre": "novel"}), "pre-tokenizer `novel`"),
        (json!({"ggml.pre": null}), "tokenizer.ggml.pre is missing"),
        (json!({"ggml.model": "bert"}), "`bert`"),
        (json!({"ggml.eos_token_id": 5}), "eos_token_id is 5"),
        (json!({"ggml.token_type": [1]}), "1 entries for 5 tokens"),
        (json!({"ggml.merges": ["12"]}), "not two tokens"),
        (json!({"ggml.model": "llama", "ggml.scores": [0.5]}), "scores has 1 entries"),
    ] {
        let error = Tokenizer::load(&checkpoint(changes)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
