//! Edits, readings, adapters and control vectors: against transformers and PEFT, and beside one another.

use std::sync::LazyLock;

use pellucid::{ActivationQuery, Edit, Engine, EngineBuilder, KvType, PatchQuery, Quantize, Request, Site};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::real::{GPT2_NAME, fixture, tiny_chat};
use crate::same_bits::check_every_way;
use crate::{bits, run};

static EXPECTED: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(&std::fs::read_to_string(fixture("expected/edits.json")).unwrap()).unwrap()
});
static IDS: LazyLock<Vec<u32>> = LazyLock::new(|| serde_json::from_value(EXPECTED["ids"].clone()).unwrap());

fn exact(model: &str) -> EngineBuilder {
    Engine::builder(fixture(model)).kv(KvType::F32).threads(2)
}

fn adapter(name: &str) -> String {
    fixture(&format!("adapters/{name}"))
}

/// A control vector that fits this family's model.
fn vector_for(family: &str) -> NamedTempFile {
    let vector = exact(&format!("models/{family}")).load().unwrap().control_vector(&["good"], &["bad"], &[]);
    let file = NamedTempFile::with_suffix(".gguf").unwrap();
    std::fs::write(&file, vector.unwrap().to_gguf()).unwrap();
    file
}

fn logprobs(engine: &Engine) -> Vec<f64> {
    engine.score(&IDS).unwrap().tokens.iter().filter_map(|token| token.logprob).collect()
}

fn under(engine: &Engine, fields: Value) -> Engine {
    engine.edited(&Request::from_json(fields).unwrap()).unwrap()
}

fn distance(ours: &[impl Into<f64> + Copy], theirs: &Value) -> f64 {
    let theirs = theirs.as_array().unwrap();
    assert_eq!(ours.len(), theirs.len());
    ours.iter()
        .zip(theirs)
        .map(|(&ours, theirs)| (ours.into() - theirs.as_f64().unwrap()).abs())
        .fold(0.0, f64::max)
}

#[test]
fn each_site_is_read_and_edited_as_with_hooks_in_transformers() {
    let mut worst = [0.0f64; 2];
    for (family, cases) in EXPECTED["edits"].as_object().unwrap() {
        let engine = exact(&format!("models/{family}")).load().unwrap();
        for case in cases.as_array().unwrap() {
            let edit = &case["edit"];
            let query =
                json!({"site": edit["site"], "layer": [edit["layer"]], "head": edit["head"], "token": 5});
            let read = engine.activations(&IDS, &serde_json::from_value(query.clone()).unwrap()).unwrap();
            let edited = logprobs(&under(&engine, json!({"edits": [edit]})));
            let errors =
                [distance(&read.values[0][0], &case["reading"]), distance(&edited, &case["logprobs"])];
            assert!(errors.iter().all(|&error| error < 1e-3), "{family} {query}: {errors:?}");
            assert!(
                distance(&logprobs(&engine), &case["logprobs"]) > 0.01,
                "{family} {query} changes nothing"
            );
            worst = [worst[0].max(errors[0]), worst[1].max(errors[1])];
        }
    }
    println!("largest errors in a reading and in a log-probability: {worst:?}");
}

#[test]
fn a_reading_shows_the_edit_at_its_site() {
    let engine = exact("models/llama3").load().unwrap();
    let off = Edit::new(Site::Head, 1).head(2).positions(4..).scale(0.0);
    let query = ActivationQuery::default().site(Site::Head).layers([1]).head(2);
    let read = engine.edited(&Request::default().edits([off])).unwrap().activations(&IDS, &query).unwrap();
    let is_zero = read.values[0].iter().map(|row| row.iter().all(|&value| value == 0.0));
    assert!(is_zero.eq((0..IDS.len()).map(|position| position >= 4)));
}

#[test]
fn adapters_are_applied_as_in_peft_whatever_the_two_formats() {
    let mut worst = 0.0f64;
    for (name, case) in EXPECTED["adapters"].as_object().unwrap() {
        let base = case["base"].as_str().unwrap();
        let mut pairs = vec![(format!("models/{base}"), name.clone())];
        if !matches!(base, "tiny-chat" | "qwen3.5") {
            pairs.push((format!("gguf/{base}.gguf"), name.clone()));
        }
        if name == "llama3" {
            pairs.extend(
                ["models/llama3", "gguf/llama3.gguf"].map(|model| (model.into(), "llama3.gguf".into())),
            );
        }
        for (model, file) in pairs {
            let engine = exact(&model).lora("a", adapter(&file)).load().unwrap();
            let error = distance(&logprobs(&engine), &case["logprobs"]);
            assert!(error < 1e-3, "{file} on {model}: {error}");
            let plain = logprobs(&under(&engine, json!({"adapter": "none"})));
            assert!(distance(&plain, &case["logprobs"]) > 0.05, "{file} changes nothing");
            worst = worst.max(error);
        }
    }
    println!("largest error in a log-probability: {worst}");
}

#[test]
fn an_adapter_works_on_quantized_weights_and_as_the_model() {
    let expected = &EXPECTED["adapters"]["llama3"]["logprobs"];
    assert!(distance(&logprobs(&exact("adapters/llama3").load().unwrap()), expected) < 1e-3);
    let engine = exact("adapters/llama3").quantize(Quantize::Q8_0).load().unwrap();
    let plain = under(&engine, json!({"adapter": "none"}));
    assert!(4.0 * distance(&logprobs(&engine), expected) < distance(&logprobs(&plain), expected));
}

#[test]
fn an_adapter_gives_the_same_bits_on_any_threads_and_instruction_set() {
    let load = |builder: EngineBuilder| logprobs(&builder.lora("a", adapter("patterns")).load().unwrap());
    let scalar = load(exact("models/llama3").threads(1).isa("scalar".parse().unwrap()).prefill_chunk(1));
    assert_eq!(load(exact("models/llama3").threads(3)), scalar);
}

#[test]
fn a_control_vector_is_added_where_llama_cpp_adds_it() {
    let engine = exact("models/tiny-chat").vector("v", adapter("vector.gguf")).load().unwrap();
    let steered = under(&engine, json!({"steer": {"v": EXPECTED["vector"]["scale"]}}));
    assert!(distance(&logprobs(&steered), &EXPECTED["vector"]["logprobs"]) < 1e-3);
}

#[test]
fn a_vector_is_the_difference_of_mean_activations() {
    let engine = exact("models/tiny-chat").load().unwrap();
    let mean = |text: &str| {
        let read =
            engine.activations(&engine.tokenize(&format!("\n{text}")).unwrap(), &ActivationQuery::default());
        let rows = read.unwrap().values[1].split_off(1);
        Vec::from_iter((0..64).map(|at| rows.iter().map(|row| row[at]).sum::<f32>() / rows.len() as f32))
    };
    let (a, b, c) = (mean("good"), mean("a very good day"), mean("bad"));
    let expected: Value = (0..64).map(|at| (a[at] + b[at]) / 2.0 - c[at]).collect();
    let vector = engine.control_vector(&["good", "a very good day"], &["bad"], &[]).unwrap();
    assert!(distance(&vector.directions[&1], &expected) < 1e-4);
}

#[test]
fn identity_edits_change_no_bit_and_cost_no_prefix() {
    let engine = tiny_chat().vector("v", adapter("vector.gguf")).load().unwrap();
    let request = Request::raw("the red fox, ".repeat(9)).seed(1).max_tokens(20).logprobs(true);
    let plain = run(&engine, request.clone());
    let sites = [Site::Residual, Site::Attention, Site::FeedForward, Site::Head];
    let nothing = sites.map(|site| Edit::new(site, 0).add([0.0; 64]));
    let same = run(&engine, request.clone().edits(nothing).steer([("v", 0.0)]));
    assert_eq!((&same.choices, same.usage.cached_tokens), (&plain.choices, plain.usage.prompt_tokens - 1));
    // These do run, and cancel exactly.
    let there_and_back = sites.map(|site| [2.0, 0.5].map(|scale| Edit::new(site, 0).scale(scale))).concat();
    assert_eq!(run(&engine, request.edits(there_and_back)).choices, plain.choices);
}

#[test]
fn plain_edited_and_adapted_requests_with_one_prefix_keep_their_own_bits() {
    for (family, little_memory) in [("llama3", 9 * 16_384), ("qwen3.5", 295_000), ("lfm2", 66_000)] {
        let request = |index: usize| {
            let request = Request::raw("the red fox, ".repeat(12)).seed(index as u64 / 6).adapter("none");
            let request = request.max_tokens(260).ignore_eos(true).logprobs(true);
            let halved = |from| [Edit::new(Site::Attention, 0).positions(from..).scale(0.5)];
            match index % 6 {
                0 => request,
                1 => request.adapter("a"),
                2 => request.steer([("v", 0.5)]),
                3 => request.edits(halved(30)),
                4 => request.edits(halved(64)),
                _ => request.adapter("a").steer([("v", -1.0)]).edits(halved(70)),
            }
        };
        let vector = vector_for(family);
        let builder = || {
            let builder = Engine::builder(fixture(&format!("models/{family}")));
            builder.lora("a", adapter(family)).vector("v", vector.path().display().to_string())
        };
        let requests = (0..12).map(request).collect();
        let replies = check_every_way(requests, little_memory, |options| options(builder()).load().unwrap());
        for (index, reply) in replies[..6].iter().enumerate() {
            assert!(replies[..index].iter().all(|other| other.choices != reply.choices), "{family} {index}");
            // Those replies shared an engine, and so a cache.
            let alone = builder().load().unwrap();
            assert!(bits(run(&alone, request(index))) == *reply, "{family} {index}");
        }
    }
}

#[test]
fn a_steered_conversation_reuses_its_own_prefix_and_an_edit_the_plain_one_before_it() {
    let engine = tiny_chat().vector("v", adapter("vector.gguf")).load().unwrap();
    let turn = |length: u32| Request::tokens(Vec::from_iter(10..10 + length)).max_tokens(1).seed(0);
    let cached = |request| run(&engine, request).usage.cached_tokens;
    assert_eq!(cached(turn(150)), 0);
    assert_eq!(cached(turn(100).steer([("v", 1.0)])), 0);
    assert_eq!(cached(turn(140).steer([("v", 1.0)])), 100);
    assert_eq!(cached(turn(140).steer([("v", 2.0)])), 0);
    assert_eq!(cached(turn(140).edits([Edit::new(Site::Residual, 0).positions(90..91).scale(2.0)])), 90);
    assert_eq!(cached(turn(160)), 150);

    let first = |request: Request| engine.next(request).unwrap().logprob;
    assert_ne!(first(turn(5)), first(turn(5).steer([("v", 1.0)])));
}

#[test]
fn the_key_follows_what_a_name_stands_for_and_stored_settings_replay() {
    let with = |file: &str| exact("models/llama3").lora("a", adapter(file)).load().unwrap();
    let (one, other, plain) = (with("llama3"), with("patterns"), exact("models/llama3").load().unwrap());
    let request = Request::raw("a").seed(1).max_tokens(9).logprobs(true);
    let key = |engine: &Engine, request: &Request| engine.prepare(request.clone()).unwrap().key();
    assert_ne!(key(&one, &request), key(&other, &request));
    assert_eq!(key(&one, &request.clone().adapter("none")), key(&plain, &request));

    let edited = request.clone().edits([Edit::new(Site::FeedForward, 0).positions(1..).add([0.1; 64])]);
    for (engine, request) in [(&plain, request), (&one, edited)] {
        let first = run(engine, request);
        let again = Request::raw("a").with_stored_settings(first.settings).unwrap();
        assert_eq!(run(&one, again).choices, first.choices);
    }
}

#[test]
fn what_does_not_fit_the_model_is_refused_by_name() {
    let vector = vector_for("qwen3.5");
    let engine = exact("models/qwen3.5").vector("v", vector.path().display().to_string()).load().unwrap();
    let edit = |edit: Value| json!({"edits": [edit]});
    for (fields, cause) in [
        (json!({"adapter": "a"}), "load it with the model"),
        (json!({"steer": {"w": 1}}), "choose among \"v\""),
        (json!({"steer": {"v": 1e300}}), "too large"),
        (edit(json!({"site": "mlp", "layer": 0})), "one of residual"),
        (edit(json!({"site": "residual", "layer": 99})), "layer 99"),
        (edit(json!({"site": "residual", "layer": 0, "head": 0})), "its site is not"),
        (edit(json!({"site": "head", "layer": 0})), "keeps a state"),
        (edit(json!({"site": "residual", "layer": 0, "add": [1]})), "its site has 32"),
        (edit(json!({"site": "residual", "layer": 0, "positions": [2, 1]})), "end before"),
        (edit(json!({"site": "residual", "layer": 0, "scale": 1e39})), "32-bit"),
        (edit(json!({"site": "residual", "layer": 0, "sacle": 0})), "\"sacle\""),
    ] {
        let error = Request::from_json(fields).and_then(|fields| engine.edited(&fields)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    for (model, file, cause) in [
        ("models/qwen3", "llama3", "but this model needs"),
        ("models/llama3", "gpt2", "which this model lacks"),
        ("models/llama3", "vector.gguf", "not a LoRA"),
        ("gguf/qwen3.5.gguf", "qwen3.5", "the same format"),
    ] {
        let error = exact(model).lora("a", adapter(file)).load().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = exact("models/qwen3.5").vector("v", adapter("vector.gguf")).load().unwrap_err();
    assert!(error.to_string().contains("made for another model"), "{error}");
}

#[test]
fn patching_gpt2s_indirect_object_task_equals_the_experiment_with_hooks() {
    let (engine, expected) = (Engine::builder(GPT2_NAME).kv(KvType::F32).load().unwrap(), &EXPECTED["patch"]);
    let [clean, corrupt, answer] = [0, 1, 2].map(|index| expected["texts"][index].as_str().unwrap());
    let patch = engine.patch(&PatchQuery::new(clean, corrupt, answer)).unwrap();
    let rows =
        patch.restored.iter().enumerate().map(|(layer, row)| distance(row, &expected["restored"][layer]));
    let ends = distance(&[patch.clean, patch.corrupt], &json!([expected["clean"], expected["corrupt"]]));
    let worst = rows.fold(ends, f64::max);
    println!("largest error in a log-probability: {worst}");
    assert!(patch.restored.len() == 12 && worst < 1e-3);
    assert_eq!(patch.restored[11].last(), Some(&patch.clean));
}
