use std::fs;

use serde_json::{Value, json};

use super::{Folder, column, json_lines, prompts};
use crate::support::{assert_has, fixture};

/// Runs a request with the store `s.db`, and gives the run's id and whether the store answered.
fn stored(folder: &Folder, flags: &str) -> (String, bool) {
    let extras =
        folder.run(&format!("run Hi --max-tokens 6 --ignore-eos --store s.db {flags}")).json()["pellucid"]
            .take();
    (extras["run_id"].as_str().unwrap().to_owned(), extras["cached"] == true)
}

#[test]
fn the_store_answers_only_what_its_key_decides() {
    let folder = Folder::with("unused", "");
    for flags in ["--seed 1", "--seed 2", "--temperature 0", "--seed 1 --kv f32", "--seed 1 --ban x"] {
        let (first, second) = (stored(&folder, flags), stored(&folder, flags));
        assert_eq!((first.1, second), (false, (first.0, true)), "{flags}");
    }
    assert!(!stored(&folder, "").1 && !stored(&folder, "").1);
    assert_eq!(folder.run("runs list --store s.db").json().as_array().unwrap().len(), 7);

    let print = || folder.run("run Hi --max-tokens 9 --seed 3 --n 2").env("PELLUCID_STORE", "s.db").exits(0);
    let (generated, cached) = (print(), print());
    assert_eq!(generated.stdout, cached.stdout);
    assert_has(&cached.stderr, &["from the store"]);
}

#[test]
fn a_replay_confirms_the_bits_or_says_what_changed() {
    let folder = Folder::with("unused", "");
    let (id, _) = stored(&folder, "--logprobs --quantize q8_0");
    let replay = |flags: &str| {
        folder.run(&format!("runs replay {} --store s.db {flags}", &id[..6])).env("PELLUCID_MODEL", "no/such")
    };
    assert_has(&replay("").exits(0).stdout, &["identical"]);
    assert_has(&replay("--quantize q4_0").exits(3).stdout, &["different", "choice 0", "fingerprint"]);
    folder.run("runs replay zz --store s.db").fails(2, &["no run \"zz\""]);
    folder.run("runs list --store absent.db").fails(2, &["no store"]);
}

#[test]
fn a_step_traced_later_is_the_step_that_ran() {
    let folder = Folder::with("unused", "");
    let ((first, _), (second, _)) =
        (stored(&folder, "--seed 1"), stored(&folder, "--seed 1 --min-tokens 1 --top-k 2"));
    let trace = |flags: &str| {
        let reply =
            folder.run(&format!("run Hi --max-tokens 6 --ignore-eos --seed 1 --trace 10 {flags}")).json();
        reply["choices"][0]["pellucid"]["trace"].as_array().unwrap().clone()
    };
    let (ours, theirs) = (trace(""), trace("--min-tokens 1 --top-k 2"));
    assert_eq!(folder.run(&format!("runs show {first} --step 4 --store s.db")).json(), ours[3]);
    folder.run(&format!("runs show {first} --step 7 --store s.db")).fails(2, &["6 tokens"]);
    folder.run(&format!("runs show {first} --step 1 --kv f32 --store s.db")).fails(2, &["fingerprint"]);

    let at = (0..6).find(|&at| ours[at]["token"] != theirs[at]["token"]).unwrap();
    let diff = folder.run(&format!("runs diff {first} {second} --store s.db")).json();
    assert_eq!((&diff["step"], &diff["steps"]), (&json!(at + 1), &json!([ours[at], theirs[at]])));
    assert!(diff["changes"].as_array().unwrap().contains(&json!({"what": "top_k", "before": 0, "after": 2})));
}

#[test]
fn a_deleted_run_is_gone_from_the_file() {
    let folder = Folder::with("in.jsonl", prompts(3));
    folder.run("batch in.jsonl -o out.jsonl --store s.db --choice a").exits(0);
    folder.run("runs delete --store s.db").exits(2);
    assert_eq!(folder.run("runs delete --before 2020-01-01 --store s.db").json()["deleted"], 0);
    assert_eq!(folder.run("runs delete --row r2 --store s.db").json()["deleted"], 1);
    let mut runs = json_lines(&folder.run("runs export --store s.db").exits(0).stdout);
    runs.sort_by_key(|run| run["label"].to_string());
    assert_eq!(column(&runs, "/request/prompt"), json!(["Message number 1", "Message number 3"]));
    assert!(!String::from_utf8_lossy(&fs::read(folder.path("s.db")).unwrap()).contains("Message number 2"));
}

#[test]
fn several_processes_share_a_store_from_its_first_moment() {
    let folder = Folder::with("in.jsonl", prompts(40));
    std::thread::scope(|scope| {
        for index in 0..4 {
            let job = folder
                .run(&format!("batch in.jsonl -o {index}.jsonl --store s.db --threads 1 --max-tokens 3"));
            scope.spawn(|| job.exits(0));
        }
    });
    let ids = |name| column(&folder.rows(name), "/response/pellucid/run_id");
    assert_eq!(ids("0.jsonl"), ids("3.jsonl"));
    assert_eq!(folder.run("runs list --store s.db").json().as_array().unwrap().len(), 40);
}

#[test]
fn a_newer_store_or_another_file_is_refused_untouched() {
    const USER_VERSION: usize = 63;
    const APPLICATION_ID: usize = 68;
    let edited = |at: usize| {
        let mut bytes = fs::read(fixture("stores/v1.db")).unwrap();
        bytes[at] = 99;
        bytes
    };
    let cases = [
        (edited(USER_VERSION), "format 99"),
        (edited(APPLICATION_ID), "not a pellucid"),
        (vec![b'x'; 999], "not a pellucid"),
    ];
    for (bytes, message) in cases {
        let folder = Folder::with("s.db", &bytes);
        folder.run("run Hi --store s.db").fails(2, &[message]);
        assert!(fs::read(folder.path("s.db")).unwrap() == bytes);
        assert_eq!(folder.names(), ["s.db", "schema.json"]);
    }
}

/// A release that changes the format adds a store beside the others. None is ever written again.
#[test]
fn the_store_of_every_earlier_format_still_opens() {
    let stores = fs::read_dir(fixture("stores")).unwrap().map(|file| file.unwrap().path());
    let stores: Vec<_> = stores.filter(|path| path.extension().unwrap() == "db").collect();
    assert!(!stores.is_empty());
    for path in stores {
        let folder = Folder::with("s.db", fs::read(&path).unwrap());
        let runs = json_lines(&folder.run("runs export --store s.db").exits(0).stdout);
        let expected = json_lines(&fs::read_to_string(path.with_extension("jsonl")).unwrap());
        assert!(holds(&json!(runs), &json!(expected)), "{}", path.display());

        let (id, _) = stored(&folder, "--seed 1");
        let fingerprint = folder.run(&format!("runs show {id} --store s.db")).json()["fingerprint"].take();
        for run in runs.iter().filter(|run| run["fingerprint"] == fingerprint) {
            let replay = folder.run(&format!("runs replay {} --store s.db -m", run["id"].as_str().unwrap()));
            replay.arg(fixture("models/tiny-chat")).exits(0);
        }
    }
}

/// Equality, but for keys that a later release may add.
fn holds(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| found.get(key).is_some_and(|found| holds(found, expected)))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(found, expected)| holds(found, expected))
        }
        _ => found == expected,
    }
}
