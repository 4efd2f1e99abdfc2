//! Looking inside: against transformers on two real models, and the rest on a tiny one.

use pellucid::{AttentionQuery, EmbeddingQuery, Engine, KvType, Request, StopCause};
use pellucid_engine::{Corpus, Projection};
use serde::Serialize;
use serde_json::{Value, json};

use crate::choice;
use crate::real::{fixture, tiny_chat};

/// The largest difference between two nestings of numbers, which must have the same shape.
fn distance(ours: &Value, theirs: &Value) -> f64 {
    let (Some(ours), Some(theirs)) = (ours.as_array(), theirs.as_array()) else {
        return (ours.as_f64().unwrap() - theirs.as_f64().unwrap()).abs();
    };
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).map(|(ours, theirs)| distance(ours, theirs)).fold(0.0, f64::max)
}

#[track_caller]
fn assert_near(what: &str, ours: impl Serialize, theirs: &Value) {
    let distance = distance(&json!(ours), theirs);
    println!("{what}: off by at most {distance:.1e}");
    assert!(distance < 0.001, "{what} is off by {distance}");
}

fn compare_with_transformers(file: &str) -> Engine {
    let expected: Value = serde_json::from_str(&std::fs::read_to_string(fixture(file)).unwrap()).unwrap();
    let engine = Engine::builder(expected["model"].as_str().unwrap()).kv(KvType::F32).load().unwrap();
    let ids = engine.tokenize(expected["text"].as_str().unwrap()).unwrap();
    assert_eq!(json!(ids), expected["ids"]);

    let weights = |query| engine.attention(&ids, &query).unwrap().weights;
    assert_near("attention", weights(AttentionQuery::default()), &expected["attention"]);
    let middle = &expected["middle"];
    let token = middle["token"].as_i64().unwrap() as isize;
    let rows = &weights(AttentionQuery::default().token(token).layers([3]))[0];
    assert_near("attention in mid-text", rows, &middle["attention_in_layer_3"]);
    let vectors = engine.embeddings(&ids, &EmbeddingQuery::default().layer(3)).unwrap().vectors;
    assert_near("a hidden state", &vectors[token as usize], &middle["vector_after_3_layers"]);

    let layers = engine.lens(&ids, 5).unwrap().layers.into_iter();
    let (guesses, probabilities): (Vec<Vec<_>>, Vec<Vec<_>>) =
        layers.map(|layer| layer.top.iter().map(|guess| (guess.id, guess.probability)).unzip()).unzip();
    assert_eq!(json!(guesses), expected["lens"]["ids"]);
    assert_near("the lens", probabilities, &expected["lens"]["probabilities"]);

    for (expression, expected) in expected["neighbors"].as_object().unwrap() {
        let found = engine.neighbors(expression, 5).unwrap().neighbors;
        let (ids, cosines): (Vec<_>, Vec<_>) = found.iter().map(|near| (near.id, near.similarity)).unzip();
        assert_eq!(json!(ids), expected["ids"], "{expression}");
        assert_near(expression, cosines, &expected["similarities"]);
    }

    let words = expected["map"]["words"].as_array().unwrap().iter();
    let terms: Vec<_> = words.map(|word| engine.tokenizer().term(word.as_str().unwrap()).unwrap()).collect();
    let map = Projection::new(&engine.term_vectors(&terms).unwrap(), 2).unwrap();
    assert_near("the map", map.vectors, &expected["map"]["vectors"]);
    assert_near("its variance", map.explained_variance, &expected["map"]["explained_variance"]);
    engine
}

#[test]
fn gpt2_looks_as_it_does_in_transformers_and_crowns_a_queen() {
    let engine = compare_with_transformers("expected/gpt2.inspection.json");
    assert_eq!(engine.neighbors("king-man+woman", 1).unwrap().neighbors[0].text, " queen");
}

#[test]
fn smollm2_looks_as_it_does_in_transformers() {
    compare_with_transformers("expected/smollm2-135m.inspection.json");
}

/// More than two KV pages of them.
fn tokens() -> Vec<u32> {
    (0..150).map(|index| 3 + index * 37 % 500).collect()
}

#[test]
fn tapping_changes_no_logit_and_the_cache_changes_no_tap() {
    let (tokens, fresh) = (tokens(), || tiny_chat().prefill_chunk(40).load().unwrap());
    let logits = |engine: &Engine| engine.session(&tokens).unwrap().logits().unwrap().to_vec();
    let look = |engine: &Engine| {
        let hidden = engine.embeddings(&tokens, &EmbeddingQuery::default().layer(1)).unwrap();
        (hidden, engine.attention(&tokens, &AttentionQuery::default()).unwrap())
    };
    // One computes its logits from pages that tapped passes wrote, and the other taps over plain ones.
    let (tapped_first, plain_first) = (fresh(), fresh());
    let (seen, plain) = (look(&tapped_first), logits(&plain_first));
    assert_eq!(logits(&tapped_first), plain);
    assert_eq!(look(&plain_first), seen);
}

#[test]
fn the_last_layer_of_the_lens_is_the_models_own_prediction() {
    let engine = tiny_chat().load().unwrap();
    let (lens, step) = (engine.lens(&tokens(), 3).unwrap(), engine.next(Request::tokens(tokens())).unwrap());
    let last = &lens.layers[engine.layers() - 1];
    assert_eq!(last.entropy_bits, step.model.entropy_bits);
    for (guess, candidate) in last.top.iter().zip(&step.candidates) {
        assert_eq!(guess.id, candidate.id);
        assert!((guess.probability - candidate.model_probability).abs() < 1e-6);
    }
}

#[test]
fn the_mean_of_the_heads_without_the_first_token_sums_to_one() {
    let engine = tiny_chat().load().unwrap();
    let query = AttentionQuery::default().token(-148).layers([1]).heads([1, 0, 1]);
    let rows = &engine.attention(&tokens(), &query).unwrap().weights[0];
    let (second, third) = (rows[0][1] + rows[1][1], rows[0][2] + rows[1][2]);
    let reduced = engine.attention(&tokens(), &query.mean(true).skip_first(true)).unwrap();
    assert_eq!((reduced.layers, reduced.heads, reduced.tokens.len()), (vec![1], vec![0, 1], 3));
    assert_near(
        "the row",
        reduced.weights,
        &json!([[[0, second / (second + third), third / (second + third)]]]),
    );
}

#[test]
fn what_does_not_exist_is_refused_by_name() {
    let (engine, all) = (tiny_chat().load().unwrap(), AttentionQuery::default);
    let queries = [
        ("token", all().token(3)),
        ("token", all().token(-4)),
        ("token", all().token(isize::MIN)),
        ("layer", all().layers([engine.layers()])),
        ("head", all().heads([0, engine.heads()])),
        ("skip_first", all().token(0).skip_first(true)),
    ];
    for (param, query) in queries {
        assert_eq!(engine.attention(&[5, 6, 7], &query).unwrap_err().param(), Some(param));
    }
    let too_deep = EmbeddingQuery::default().layer(engine.layers() + 1);
    assert_eq!(engine.embeddings(&[5], &too_deep).unwrap_err().param(), Some("layer"));
    assert_eq!(engine.lens(&[5], 0).unwrap_err().param(), Some("top"));
    for expression in ["", "a +", "a + + b", "\"a", "\"\"", "\"a\" b", "the - the", "#512", &"a".repeat(4097)]
    {
        assert_eq!(engine.neighbors(expression, 1).unwrap_err().param(), Some("prompt"), "{expression}");
    }
}

#[test]
fn a_bare_word_has_a_space_and_a_quoted_one_is_exact() {
    let engine = tiny_chat().load().unwrap();
    let terms = engine.neighbors("-don't+ \"e-mail\" − 'é' + New York - #1", 1).unwrap().terms;
    let read: Vec<_> = terms.iter().map(|term| (term.subtracted, term.text.as_str())).collect();
    let expected =
        [(true, " don't"), (false, "e-mail"), (true, "é"), (false, " New York"), (true, "<|im_start|>")];
    assert_eq!(read, expected);
}

#[test]
fn a_projection_finds_the_widest_axis_though_no_point_far_out_is_on_it() {
    // Four points spread 4 × 3² along x, and two spread 2 × 4² along y.
    let points = [[3.0, 0.0], [3.0, 0.0], [-3.0, 0.0], [-3.0, 0.0], [0.0, 4.0], [0.0, -4.0]].map(Vec::from);
    let shares = Projection::new(&points, 3).unwrap().explained_variance;
    assert_near("the shares", shares, &json!([36.0 / 68.0, 32.0 / 68.0, 0]));
    assert_eq!(Projection::new(&points[..2], 2).unwrap().vectors, [[0.0; 2]; 2]);
}

#[test]
fn the_example_corpus_has_eleven_words_after_the() {
    let corpus = Corpus::new(Corpus::EXAMPLE).unwrap();
    let next = |request: Request| corpus.engine().next(corpus.tokenized(request.trace(20)).unwrap()).unwrap();
    let step = next(Request::raw("Quite unheard of: THE"));
    let counts: Vec<_> = step.candidates.iter().map(|candidate| candidate.model_probability * 27.0).collect();
    assert_near("the counts", counts, &json!([5, 4, 4, 3, 3, 2, 2, 1, 1, 1, 1]));
    for (temperature, kept) in [(0.5, 6), (1.0, 9), (2.0, 10)] {
        assert_eq!(next(Request::raw("the").temperature(temperature).top_p(0.9)).r#final.kept, kept);
    }
}

#[test]
fn a_corpus_loops_when_greedy_and_ends_where_its_text_does() {
    let reply = |text, prompt| {
        let corpus = Corpus::new(text).unwrap();
        choice(
            corpus.engine(),
            corpus.tokenized(Request::raw(prompt).temperature(0.0).max_tokens(6)).unwrap(),
        )
    };
    assert_eq!(reply("A rose is a rose is a rose.", "a").text, " rose is a rose is a");
    let whole = reply("It's\r\nover, 再见!", "");
    assert_eq!((whole.text.as_str(), whole.stop_cause), (" it's over,再见!", StopCause::MaxTokens));
    assert_eq!(reply("All done", "all").stop_cause, StopCause::Eos);

    assert_eq!(Corpus::new(" \n").unwrap_err().param(), Some("corpus"));
    let unknown = Corpus::new("a b").unwrap().tokenized(Request::raw("a zebra")).unwrap_err();
    assert!(unknown.to_string().contains("\"zebra\""));
}
