//! Against sentence-transformers, and the same bits however the texts are run.

use pellucid::{EmbedOptions, Engine, ErrorKind, Isa, WarningCode};
use serde_json::{Value, from_value};

use crate::{encoder, fixture};

const EMBEDDERS: [&str; 3] = ["bert", "xlm-roberta", "qwen3"];

fn expected() -> Value {
    serde_json::from_slice(&std::fs::read(fixture("expected/encoders.json")).unwrap()).unwrap()
}

fn texts() -> Vec<String> {
    from_value(expected()["texts"].take()).unwrap()
}

#[track_caller]
fn assert_near(ours: &[f32], theirs: &[f32], name: &str) {
    assert_eq!(ours.len(), theirs.len(), "{name}");
    assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 2e-5), "{name}: {ours:?} is not {theirs:?}");
}

#[test]
fn vectors_are_those_of_sentence_transformers() {
    for name in EMBEDDERS {
        let (embedder, texts) = (encoder(name).load_embedder().unwrap(), texts());
        let theirs = |prompt| {
            from_value::<Vec<Vec<f32>>>(expected()["embedders"][name][prompt].take()).unwrap().concat()
        };
        assert_near(&embedder.embed(&texts).unwrap().vectors.concat(), &theirs("plain"), name);
        let queries = embedder.embed_with(&texts[..2], &EmbedOptions::default().with_prompt_name("query"));
        assert_near(&queries.unwrap().vectors.concat(), &theirs("query"), name);
    }
}

#[test]
fn logits_are_those_of_sentence_transformers() {
    let pairs: Vec<(String, String)> = from_value(expected()["pairs"].take()).unwrap();
    for name in ["bert-reranker", "xlm-roberta-reranker"] {
        let reranker = encoder(name).load_reranker().unwrap();
        let ours = Vec::from_iter(
            pairs.iter().map(|(query, text)| reranker.score(query, &[text]).unwrap().logits[0]),
        );
        assert_near(&ours, &from_value::<Vec<f32>>(expected()["rerankers"][name].take()).unwrap(), name);
    }
}

#[test]
fn no_bit_depends_on_the_batch_the_threads_or_the_instruction_set() {
    // Enough of them for several passes.
    let texts = [texts(), texts(), texts()].concat();
    for name in EMBEDDERS {
        let plain = encoder(name).isa(Isa::Scalar).load_embedder().unwrap();
        let alone = Vec::from_iter(texts.iter().flat_map(|text| plain.embed(&[text]).unwrap().vectors));
        assert_eq!(
            encoder(name).threads(3).load_embedder().unwrap().embed(&texts).unwrap().vectors,
            alone,
            "{name}"
        );
    }
    let plain = encoder("bert-reranker").isa(Isa::Scalar).load_reranker().unwrap();
    let alone = Vec::from_iter(texts.iter().flat_map(|text| plain.score("Who?", &[text]).unwrap().logits));
    let together =
        encoder("bert-reranker").threads(3).load_reranker().unwrap().score("Who?", &texts).unwrap();
    assert_eq!(together.logits, alone);
}

#[test]
fn only_a_text_that_was_cut_is_warned_of() {
    let embedder = encoder("bert").load_embedder().unwrap();
    // With [CLS] and [SEP], the first fills the 96 tokens.
    let made = embedder.embed(&["a ".repeat(94), "a ".repeat(95)]).unwrap();
    assert_eq!((made.tokens, &made.vectors[0]), (2 * 96, &made.vectors[1]));
    let [warning] = &made.warnings[..] else { panic!("{:?}", made.warnings) };
    assert!(warning.code == WarningCode::InputCut && warning.message.starts_with("text 1 was cut"));
}

#[test]
fn a_text_cannot_spell_a_special_token() {
    for (name, special) in [("bert", "[SEP]"), ("xlm-roberta", "</s>"), ("qwen3", "<|endoftext|>")] {
        assert!(encoder(name).load_embedder().unwrap().count_tokens(special).unwrap() >= 3, "{name}");
    }
}

#[test]
fn fewer_dimensions_are_the_first_ones_at_a_length_of_one() {
    let embedder = encoder("xlm-roberta").load_embedder().unwrap();
    let with =
        |dimensions| embedder.embed_with(&["Hello"], &EmbedOptions::default().with_dimensions(dimensions));
    let whole = &embedder.embed(&["Hello"]).unwrap().vectors[0];
    let length = whole[0].hypot(whole[1]);
    assert_near(&with(2).unwrap().vectors[0], &[whole[0] / length, whole[1] / length], "two");
    assert!([0, 33].iter().all(|&wrong| with(wrong).unwrap_err().param() == Some("dimensions")));
}

#[test]
fn a_model_of_the_wrong_kind_is_refused_as_what_it_is() {
    let generator = Engine::builder(fixture("models/tiny-chat").to_str().unwrap());
    let refusals = [
        (encoder("bert").load().unwrap_err(), "is an encoder"),
        (encoder("bert-reranker").load_embedder().unwrap_err(), "is a reranker"),
        (generator.load_reranker().unwrap_err(), "is not a reranker"),
    ];
    for (error, words) in refusals {
        assert!(error.kind() == ErrorKind::Model && error.problem().contains(words), "{error}");
    }
}

#[test]
fn dropping_the_handle_ends_that_clones_calls_alone() {
    let embedder = encoder("bert").load_embedder().unwrap();
    let (clone, handle) = embedder.cancellable();
    assert!(clone.embed(&["a"]).is_ok());
    drop(handle);
    assert!(clone.embed(&["a"]).is_err() && embedder.embed(&["a"]).is_ok());
}
