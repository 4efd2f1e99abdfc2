use pellucid_text::{Encode, Tokenizer, Utf8Decoder};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{GPT2, SMOLLM2, data, downloaded, load, read, read_json, seeded, tiny, within};

const STYLES: [&str; 4] = ["split", "prepend", "metaspace", "replace"];

fn assert_recorded_ids(tokenizer: &Tokenizer, name: &str) {
    let recorded = read_json("ids.json");
    for (index, text) in recorded["texts"].as_array().unwrap().iter().enumerate() {
        assert_eq!(json!(tokenizer.encode(text.as_str().unwrap())), recorded[name][index], "{name}: {text}");
    }
}

fn edited(edit: impl FnOnce(&mut Value)) -> pellucid_text::Result<Tokenizer> {
    let mut file = read_json("tokenizers/split.json");
    edit(&mut file);
    Tokenizer::from_json(&file.to_string(), &Value::Null)
}

#[test]
fn every_style_gives_the_reference_ids_with_no_truncation_or_padding() {
    for style in STYLES {
        assert_recorded_ids(&tiny(style, &[]), style);
    }
}

#[test]
fn real_tokenizers_give_the_reference_ids() {
    for (name, eos) in [(SMOLLM2, 2), (GPT2, 50256)] {
        let checkpoint = downloaded(name);
        let tokenizer = Tokenizer::load(&checkpoint).unwrap();
        assert_recorded_ids(&tokenizer, name);
        assert!(tokenizer.end_ids().contains(&eos));
    }
}

#[test]
#[ignore = "needs PELLUCID_PEER"]
fn the_peers_gguf_gives_the_ids_of_its_tokenizer_json() {
    let path = within("PELLUCID_PEER", "gguf/smollm2-135m-Q8_0.gguf");
    assert_recorded_ids(&load(path), SMOLLM2);
}

#[test]
fn merges_written_as_lines_equal_merges_written_as_pairs() {
    let lines = edited(|file| {
        for merge in file["model"]["merges"].as_array_mut().unwrap() {
            *merge = format!("{} {}", merge[0].as_str().unwrap(), merge[1].as_str().unwrap()).into();
        }
    });
    assert_recorded_ids(&lines.unwrap(), "split");
}

#[test]
fn bos_is_added_once_and_only_on_request() {
    let tokenizer = tiny("split", &[]);
    let plain = tokenizer.encode_with("the", Encode::default());
    assert!(!plain.contains(&1));
    assert_eq!(tokenizer.encode("the"), [&[1], &plain[..]].concat());
    assert_eq!(tokenizer.encode("<s>the"), tokenizer.encode("the"));
}

#[test]
fn special_tokens_stay_text_unless_they_are_parsed() {
    for style in STYLES {
        let tokenizer = tiny(style, &[]);
        let ids = tokenizer.encode_with("</s><|end|>", Encode::default());
        assert!(!ids.iter().any(|&id| tokenizer.is_special(id)));
        assert_eq!(tokenizer.decode(&ids).trim_start(), "</s><|end|>");
        assert_eq!(tokenizer.adds_space_prefix(), matches!(style, "prepend" | "metaspace"));
    }
}

#[test]
fn a_turn_marker_is_special_even_if_its_file_forgets_to_say_so() {
    let marker = json!({"id": 900, "content": "<｜User｜>", "special": false});
    let tokenizer = edited(|file| file["added_tokens"].as_array_mut().unwrap().push(marker)).unwrap();
    assert!(tokenizer.is_special(900));
    assert!(!tokenizer.is_special(tokenizer.token_id("<think>").unwrap()));
    assert_eq!(tokenizer.token_bytes(899), b"");
}

#[test]
fn a_plain_list_takes_the_longest_token() {
    let tokenizer = Tokenizer::from_tokens(["a", "b", "ab", "abab", "<"], &["<end>", "<think>"]);
    assert_eq!(tokenizer.encode("abababa<<end>"), [3, 2, 0, 4, 5]);
    assert_eq!(tokenizer.end_ids(), [5]);
    assert_eq!((tokenizer.token_id("abab"), tokenizer.token_id("aba")), (Some(3), None));
    assert_eq!([5, 6, 7].map(|id| tokenizer.reply_bytes(id)), [&b""[..], b"<think>", b""]);
    assert_eq!((tokenizer.unwritable("abc"), tokenizer.unwritable("ba")), (Some('c'), None));
}

#[test]
fn merges_come_in_the_order_of_their_ranks() {
    let vocab = json!({"l": 0, "o": 1, "w": 2, "e": 3, "ow": 4, "lo": 5, "low": 6, "lowe": 7});
    let file = json!({"model": {"vocab": vocab, "merges": ["o w", "l o", "l ow", "low e"]}});
    let tokenizer = Tokenizer::from_json(&file.to_string(), &Value::Null).unwrap();
    let merges = |id| tokenizer.merges(id).iter().map(|m| [m.left, m.right, m.joined]).collect::<Vec<_>>();
    assert_eq!(merges(7), [[1, 2, 4], [0, 4, 6], [6, 3, 7]]);
    assert!(merges(0).is_empty() && merges(99).is_empty());
}

#[test]
fn the_digest_follows_the_rules_and_not_the_layout() {
    let digest = |edit: fn(&mut Value)| edited(edit).unwrap().digest();
    let original = digest(|_| {});
    assert_eq!(original, digest(|file| file["model"]["vocab"].sort_all_objects()));
    assert_ne!(original, digest(|file| file["model"]["merges"].as_array_mut().unwrap().swap(0, 1)));
    assert_ne!(original, digest(|file| file["normalizer"] = Value::Null));
    assert_ne!(original, digest(|file| file["post_processor"] = Value::Null));
}

#[test]
fn a_bad_tokenizer_json_is_refused_with_the_cause() {
    let error = |edit: fn(&mut Value)| edited(edit).unwrap_err().to_string();
    assert!(error(|file| file["model"]["type"] = "Unigram".into()).contains("`Unigram` is not supported"));
    assert!(error(|file| file["model"]["vocab"]["far"] = 4_000_000_000_u32.into()).contains("4000000000"));
    assert!(error(|file| file["model"]["vocab"]["twin"] = 9.into()).contains("same id"));
    assert!(error(|file| file["model"]["merges"][0][0] = "absent".into()).contains("absent"));
    assert!(error(|file| file["model"]["merges"] = 7.into()).contains("damaged"));
    assert!(error(|file| file["model"]["merges"] = "é".into()).contains("damaged"));
    assert!(error(|file| file["pre_tokenizer"] = json!({"type": "New"})).contains("pre-tokenizer"));
    let cut = &read(data("tokenizers/split.json"))[..100];
    assert!(Tokenizer::from_json(cut, &Value::Null).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn a_character_split_across_tokens_comes_out_whole() {
    let checkpoint = downloaded(GPT2);
    let tokenizer = Tokenizer::load(&checkpoint).unwrap();
    let mut decoder = Utf8Decoder::default();
    let pieces: Vec<_> =
        tokenizer.encode("🦀🦀🦀").iter().map(|&id| decoder.push(tokenizer.reply_bytes(id))).collect();
    assert_eq!(pieces, ["", "", "🦀", "", "", "🦀", "", "", "🦀"]);
}

#[test]
fn exact_encoding_keeps_every_byte() {
    let tokenizers = STYLES.map(|style| tiny(style, &[]));
    let fragment = prop_oneof![
        prop::sample::select(&[" the", " ", "▁", "e\u{301}", "</s>", "<think>", "<0x41>", "🦀"])
            .prop_map(Vec::from),
        prop::collection::vec(any::<u8>(), 0..3),
    ];
    proptest!(seeded(), |(fragments in prop::collection::vec(fragment, 0..8))| {
        for tokenizer in &tokenizers {
            let ids = tokenizer.encode_exact(&fragments.concat());
            prop_assert_eq!(tokenizer.decode_bytes(&ids), fragments.concat());
            prop_assert!(!ids.iter().any(|&id| tokenizer.is_special(id)));
        }
    });
}

#[test]
fn one_huge_word_is_encoded_in_full() {
    let tokenizer = tiny("split", &[]);
    for text in ["the".repeat(100_000), " ".repeat(1_100_000) + "x"] {
        assert!(tokenizer.decode(&tokenizer.encode_with(&text, Encode::default())) == text);
    }
}

#[test]
fn a_large_text_is_refused_early_only_if_it_cannot_fit() {
    for style in STYLES {
        let tokenizer = tiny(style, &[]);
        for unit in ["the cat ", "a", " ", "</s>", "語e\u{301}"] {
            let text = unit.repeat(270_000 / unit.len());
            let count = tokenizer.encode(&text).len();
            assert!(tokenizer.refuse_far_past(&text, count).is_ok(), "{style}: {unit:?}");
            assert!(count < 10_000 || tokenizer.refuse_far_past(&text, 1000).is_err(), "{style}: {unit:?}");
        }
    }
    let swallowing = edited(|file| {
        file["added_tokens"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|token| token["rstrip"] = true.into());
    });
    let (swallowing, text) = (swallowing.unwrap(), format!("</s>{}", " \n".repeat(200_000)));
    assert!(swallowing.encode(&text).len() <= 2 && swallowing.refuse_far_past(&text, 2).is_ok());
}
