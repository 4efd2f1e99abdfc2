use std::fs;

use pellucid_store::{Filter, Store};
use serde_json::{Value, json};

use super::{Folder, column, json_lines, lasting, prompts};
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

fn listed(folder: &Folder, flags: &str) -> Vec<Value> {
    folder.run(&format!("runs list --store s.db {flags}")).json().as_array().unwrap().clone()
}

#[test]
fn a_run_is_found_by_every_row_and_response_that_it_answered_and_by_its_text() {
    let folder = Folder::with("in.csv", "id,text\na,Größe\nb,Größe\nc,other\n");
    folder.write("later.csv", "id,text\nd,Größe\n");
    let job = |input: &str| {
        let job = format!("batch {input} -o - --store s.db --template {{{{text}}}} --raw --choice Yes");
        json_lines(&folder.run(&job).exits(0).stdout)
    };
    let rows = [job("in.csv"), job("later.csv")].concat();
    for row in &rows {
        let (response, run_id) = (&row["response"], &row["response"]["pellucid"]["run_id"]);
        assert_eq!(
            column(&listed(&folder, &format!("--row {}", row["id"].as_str().unwrap())), "/id"),
            json!([run_id])
        );
        let show = format!("runs show {} --store s.db", response["id"].as_str().unwrap());
        assert_eq!(folder.run(&show).json()["id"], *run_id);
    }
    assert_eq!(column(&listed(&folder, "--search GRÖß"), "/rows"), json!([["a", "b", "d"]]));
    assert_eq!(["yes", "choice"].map(|text| listed(&folder, &format!("--search {text}")).len()), [2, 0]);

    assert_eq!(folder.run("runs delete --search größe --store s.db").json()["deleted"], 1);
    assert!(!String::from_utf8_lossy(&fs::read(folder.path("s.db")).unwrap()).contains("Größe"));
}

#[test]
fn a_large_setting_is_kept_once_and_goes_with_its_last_run() {
    let bans: Vec<_> = (0..400).map(|index| format!("banned{index}word")).collect();
    let folder = Folder::with("in.jsonl", prompts(5));
    folder.write("bans.txt", bans.join("\n"));
    let job = "batch in.jsonl -o out.jsonl --store s.db --ban-file bans.txt --max-tokens 2";
    let copies =
        || String::from_utf8_lossy(&fs::read(folder.path("s.db")).unwrap()).matches("banned7word").count();
    folder.run(job).exits(0);
    let generated: Vec<_> = folder.rows("out.jsonl").into_iter().map(lasting).collect();
    assert_eq!(copies(), 1);
    assert_eq!(folder.run(job).json()["generated"], 0);
    let stored: Vec<_> = folder.rows("out.jsonl").into_iter().map(lasting).collect();
    assert_eq!(json!(stored).to_string(), json!(generated).to_string());

    folder.run("runs delete --row r1 --store s.db").exits(0);
    let run = json_lines(&folder.run("runs export --row r2 --store s.db").exits(0).stdout).remove(0);
    assert_eq!(run["request"]["ban"], json!(bans));
    folder.run(&format!("runs replay {} --store s.db", run["id"].as_str().unwrap())).exits(0);
    folder.run("runs delete --all --store s.db").exits(0);
    assert_eq!(copies(), 0);
}

#[test]
fn a_damaged_run_is_named_and_passed_over() {
    let folder = Folder::with("in.jsonl", prompts(3));
    let job = "batch in.jsonl -o out.jsonl --store s.db --choice a --json";
    folder.run(job).exits(0);
    let sql = "UPDATE runs SET reply = substr(reply, 1, 20) WHERE label = 'r2' RETURNING id";
    let id: String = rusqlite::Connection::open(folder.path("s.db"))
        .unwrap()
        .query_row(sql, [], |row| row.get(0))
        .unwrap();
    for command in ["runs list --store s.db", "runs export --store s.db", job] {
        assert_has(&folder.run(command).exits(0).stderr, &["1 damaged run", &id]);
    }
    assert_eq!(folder.run(job).exits(0).json()["cached"], 3);
    assert_eq!(listed(&folder, "").len(), 3);
    folder.run(&format!("runs show {id} --store s.db")).fails(2, &["is damaged"]);
    assert_eq!(folder.run(&format!("runs delete {id} --store s.db")).json()["deleted"], 1);
}

/// The function is called, as permissions do not stop a test that runs as root.
#[test]
fn a_store_of_any_format_is_read_without_a_write() {
    for name in ["stores/v1.db", "stores/v2.db"] {
        let bytes = fs::read(fixture(name)).unwrap();
        let folder = Folder::with("a b?.db", &bytes);
        let (store, mut runs) = (Store::open_read_only(&folder.path("a b?.db")).unwrap(), 0);
        let count = |_| {
            runs += 1;
            pellucid_engine::Result::<()>::Ok(())
        };
        store.each(&Filter::default(), count).unwrap();
        assert_eq!(runs, fs::read_to_string(fixture(name).with_extension("jsonl")).unwrap().lines().count());
        assert!(store.delete_where(&Filter::default()).is_err());
        assert_eq!(folder.names(), ["a b?.db", "schema.json"]);
        assert!(fs::read(folder.path("a b?.db")).unwrap() == bytes);
    }
}

#[test]
fn a_field_leads_to_its_least_sure_step_and_two_runs_differ_by_field() {
    let folder = Folder::with("unused", "");
    let run = |size: usize, flags: &str| {
        let properties =
            json!({"code": {"type": "string", "pattern": "^[a-z]{9}$"}, "size": {"const": size}});
        let schema = json!({"type": "object", "properties": properties, "required": ["code", "size"], "additionalProperties": false});
        folder.write("schema.json", schema.to_string());
        folder.run(&format!("run Hi --schema-file schema.json --seed 1 --store s.db {flags}")).json()
    };
    let (first, second) = (run(1, ""), run(2, "--quantize q8_0"));
    let [a, b] = [&first, &second].map(|reply| reply["id"].as_str().unwrap());
    assert_has(
        &folder.run(&format!("runs show {a} --store s.db")).exits(0).stdout,
        &["/code", "/size", "runner-up"],
    );

    let found = folder.run(&format!("runs show {a} --field /code --trace 512 --store s.db")).json();
    // Among what the constraint left, the token has the stored confidence, and the stored runner-up leads the rest.
    let sure = &first["choices"][0]["pellucid"]["confidence"]["fields"]["/code"];
    let allowed =
        || found["candidates"].as_array().unwrap().iter().filter(|it| it["removed_by"] != "constraint");
    let mass: f64 = allowed().map(|it| it["model_probability"].as_f64().unwrap()).sum();
    let share = found["logprob"].as_f64().unwrap().exp() / mass;
    assert!((share / sure["value"].as_f64().unwrap() - 1.0).abs() < 1e-4, "{share} {sure}");
    assert_eq!(allowed().find(|it| it["id"] != found["token"]["id"]).unwrap()["text"], sure["runner_up"]);
    let step = folder.run(&format!("runs show {a} --step {} --store s.db", found["step"])).json();
    assert_eq!(step["token"], found["token"]);
    folder.run(&format!("runs show {a} --field /cod --store s.db")).fails(2, &["/cod", "\"/size\""]);

    let diff = folder.run(&format!("runs diff {a} {b} --store s.db")).json();
    assert_eq!(diff["changes"][0], json!({"what": "quantize", "before": null, "after": "q8_0"}));
    assert_eq!(
        diff["fields"].as_array().unwrap().last(),
        Some(&json!({"what": "/size", "before": 1, "after": 2}))
    );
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
