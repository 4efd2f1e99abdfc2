//! `why`, `patch` and `vector`, and adapters and vectors on the other commands.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Pellucid, assert_has, encodings, fixture, pellucid};

const RUN: &str = "run Hi --seed 1 --max-tokens 8 --logprobs";

fn with_file(words: &str, name: &str) -> Pellucid {
    pellucid(words).arg(fixture("adapters").join(name))
}

fn logprobs(command: Pellucid) -> Value {
    command.json()["choices"][0]["logprobs"].take()
}

#[test]
fn a_lone_adapter_applies_and_its_folder_is_a_model() {
    let adapted = logprobs(with_file(&format!("{RUN} --lora"), "tiny-chat"));
    assert_eq!(adapted, logprobs(with_file(&format!("{RUN} -m"), "tiny-chat")));
    assert_ne!(adapted, logprobs(pellucid(RUN)));
    assert_eq!(
        logprobs(with_file(&format!("{RUN} --adapter none --lora"), "tiny-chat")),
        logprobs(pellucid(RUN))
    );
}

#[test]
fn an_adapter_that_is_more_than_a_lora_is_refused_by_name() {
    let folder = fixture("adapters/tiny-chat");
    let read = |name: &str| fs::read(folder.join(name)).unwrap();
    let with = |key: &str, value: Value, weights: Vec<u8>| {
        let mut config: Value = serde_json::from_slice(&read("adapter_config.json")).unwrap();
        config[key] = value;
        pellucid("run Hi --lora a")
            .file("a/adapter_config.json", config.to_string())
            .file("a/adapter_model.safetensors", weights)
    };
    let weights = read("adapter_model.safetensors");
    with("use_dora", json!(true), weights.clone()).fails(2, &["DoRA", "merge_and_unload"]);
    with("peft_type", json!("IA3"), weights.clone()).fails(2, &["IA3"]);
    with("init_lora_weights", json!("pissa_niter_4"), weights.clone()).fails(2, &["pissa"]);
    with("r", json!(2), weights[..weights.len() - 9].to_vec()).fails(2, &["cut off"]);
    let whole_model = fs::read(fixture("models/tiny-chat/model.safetensors")).unwrap();
    with("modules_to_save", json!(["lm_head"]), whole_model).fails(2, &["saved module", "lm_head"]);
}

#[test]
fn a_vector_is_made_from_lines_however_they_were_saved_and_steers_every_command() {
    let made = encodings("Café!\n\nso good\n").map(|bytes| {
        let command =
            pellucid("vector --positive a --negative b -o v.gguf").file("a", bytes).file("b", "bad");
        fs::read(command.exits(0).folder.path().join("v.gguf")).unwrap()
    });
    assert!(made.iter().all(|file| *file == made[0]));
    for command in
        ["score one-two", "next one --seed 1", "lens one", "run one --seed 1 --max-tokens 3 --logprobs"]
    {
        let with = |flags: &str| {
            let answer =
                pellucid(&format!("{command} --json {flags}")).file("v.gguf", &made[0]).exits(0).json();
            json!(["tokens", "candidates", "layers", "choices"].map(|key| &answer[key]))
        };
        assert_eq!(with("--steer v.gguf:-2"), with("--vector w=v.gguf --steer w:-2"), "{command}");
        assert_ne!(with("--steer v.gguf:-2"), with("--vector v.gguf"), "{command}");
        assert_ne!(
            with(r#"--edits {"site":"head","layer":0,"scale":0}"#),
            with("--vector v.gguf"),
            "{command}"
        );
    }
    pellucid("vector --positive a --negative b -o v").file("a", "x").file("b", " \n").fails(2, &["no texts"]);
    pellucid("run Hi --steer v.gguf:0,5").fails(2, &["must be a number"]);
}

#[test]
fn an_adapted_and_steered_run_replays_and_is_explained_until_its_file_changes() {
    let folder = TempDir::new().unwrap();
    let (store, vector) = (folder.path().join("runs.db"), folder.path().join("v.gguf"));
    fs::copy(fixture("adapters/vector.gguf"), &vector).unwrap();
    let in_store = |words: &str| pellucid(words).env("PELLUCID_STORE", &store);
    let fresh = |command: &str| {
        let command =
            in_store(&format!("{command} --seed 1 --max-tokens 8 --logprobs")).arg("It rains. Why?");
        command.arg("--steer").arg(&vector).arg("--lora").arg(fixture("adapters/tiny-chat")).json()
    };
    let id = fresh("run")["pellucid"]["run_id"].as_str().unwrap().to_owned();
    assert_eq!(in_store("runs replay").arg(&id).json()["identical"], true);
    let (stored, again) = (in_store("why --run").arg(&id).json(), fresh("why"));
    for key in ["reply", "logprob", "parts", "without"] {
        assert_eq!(stored[key], again[key]);
    }

    let mut bytes = fs::read(&vector).unwrap();
    *bytes.last_mut().unwrap() ^= 0x80;
    fs::write(&vector, bytes).unwrap();
    assert_eq!(fresh("run")["pellucid"]["cached"], false);
    in_store("why --run").arg(&id).fails(2, &["has changed"]);
    assert_has(&in_store("runs replay").arg(&id).exits(3).stdout, &["adapter and vectors"]);
}

#[test]
fn tune_compares_adapters_and_a_sheet_keeps_its_own_adapter_column() {
    let set = "{\"prompt\": \"a\", \"expected\": \"b\"}\n{\"prompt\": \"c\", \"expected\": \"d\"}\n";
    let axis = format!("adapter=none,mine={}", fixture("adapters/tiny-chat").display());
    let findings = pellucid("tune set.jsonl --max-tokens 4 --grid").arg(axis).file("set.jsonl", set).json();
    let settings = findings["results"].as_array().unwrap().iter().map(|result| result["settings"].clone());
    assert_eq!(Value::from_iter(settings), json!([{"adapter": "none"}, {"adapter": "mine"}]));
    assert_eq!(findings["generated"], 4);

    pellucid("batch in.csv -o out.jsonl --max-tokens 2")
        .file("in.csv", "prompt,adapter,edits\nHi,USB-C,two\n")
        .exits(0);
}

#[test]
fn patch_draws_a_row_for_each_token_and_refuses_texts_that_do_not_line_up() {
    let patch = |corrupt: &str| pellucid("patch --clean 1+2= --answer 3 --corrupt").arg(corrupt);
    let answer = patch("1+5=").json();
    assert_eq!(
        (&answer["restored"][1][3], &answer["restored"][0][0]),
        (&answer["clean"], &answer["corrupt"])
    );
    assert_has(&patch("1+5=").exits(0).stdout, &["\"2\" for \"5\"", "100"]);
    patch("1+2+5=").fails(2, &["--corrupt has 6 tokens, but --clean has 4"]);
}

#[test]
fn why_says_when_it_cut_the_second_reply_or_was_given_half_a_word() {
    let why = |flags: &str| pellucid(&format!("why --seed 1 --ignore-eos {flags}")).arg("Hi. You. Me");
    assert_has(&why("--max-tokens 4").exits(0).stdout, &["effect", "cut short"]);
    assert_has(&why("--max-tokens 1 --raw --reply too").exits(0).stderr, &["write \" too\""]);
    why("--max-tokens 0").fails(2, &["the reply is empty"]);
}

#[test]
fn a_gguf_that_is_no_model_is_sent_to_its_own_flag() {
    with_file("run Hi -m", "llama3.gguf").fails(2, &["is an adapter", "--lora"]);
    with_file("run Hi -m", "vector.gguf").fails(2, &["is a control vector", "--vector"]);
}
