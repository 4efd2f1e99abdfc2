//! Feeds any bytes to the parser that `TARGET` names. A refusal passes; a panic, a hang or a broken guarantee fails.
//!
//! The targets share a program, because each would otherwise take minutes to build.

#![no_main]

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use pellucid_checkpoint::Checkpoint;
use pellucid_constraint::{BanList, BanSpec, Compiler, Guard, Options, Spec, Tool, Verdict};
use pellucid_engine::Engine;
use pellucid_input::table::{ReadOptions, Table};
use pellucid_text::{Body, DIALECTS, Notation, Tokenizer};
use serde_json::json;

const END: u32 = 256;
const BUDGET: usize = 160;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("TARGET").expect("TARGET names a target"));
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static BYTES: LazyLock<Arc<Tokenizer>> = LazyLock::new(|| Arc::new(Tokenizer::bytes_only(&["<end>"])));
static COMPILER: LazyLock<Compiler> = LazyLock::new(|| Compiler::new(Arc::clone(&BYTES), &[END]));
static TINY: LazyLock<Engine> = LazyLock::new(|| {
    Engine::builder(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/models/tiny-chat"))
        .threads(1)
        .load()
        .unwrap()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = || String::from_utf8_lossy(data).into_owned();
    match TARGET.as_str() {
        "gguf" => gguf(data),
        "gbnf" => drop(COMPILER.compile(&Spec::Grammar(text()), Options::default())),
        "tables" => tables(data),
        "bans" => bans(&text()),
        "dialects" => dialects(data),
        "neighbors" => drop(TINY.neighbors(&text(), 3)),
        other => panic!("there is no target {other}"),
    }
});

fn saved(name: &str, data: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, data).unwrap();
    path
}

fn gguf(data: &[u8]) {
    let path = saved("model.gguf", data);
    if let Ok(headers) = Checkpoint::open_headers(&path) {
        drop((pellucid_model::check_supported(&headers), Tokenizer::load(&headers), Checkpoint::open(&path)));
    }
}

fn tables(data: &[u8]) {
    for name in ["in.csv", "in.tsv", "in.jsonl", "in.json"] {
        if let Ok(mut table) = Table::open(&saved(name, data), &ReadOptions::default()) {
            table.records().into_iter().flatten().take_while(Result::is_ok).for_each(drop);
        }
    }
}

/// The first line is a banned regex, the last is what a model wants to write, and those between are banned strings.
fn bans(text: &str) {
    let lines: Vec<String> = text.lines().map(String::from).collect();
    let [regex, strings @ .., wanted] = &lines[..] else { return };
    let spec = BanSpec { regexes: vec![regex.clone()], strings: strings.into(), ..BanSpec::default() };
    let Ok(list) = BanList::new(&spec) else { return };
    let reply =
        write(COMPILER.guard(&[Arc::new(list)]).unwrap(), wanted.as_bytes(), wanted.len().min(BUDGET));
    let reply = String::from_utf8(reply).unwrap_or_default();
    assert!(!strings.iter().any(|banned| reply.contains(banned)), "{reply:?}");
}

/// The first byte picks a dialect, and the rest is what a model wants to write in a call.
fn dialects(data: &[u8]) {
    let [pick, wanted @ ..] = data else { return };
    let Body::Notation { rules, .. } = DIALECTS[usize::from(*pick) % DIALECTS.len()].calls.body else {
        return;
    };
    let properties = json!({"a": {"type": "string"}, "b": {}, "c": {"type": ["integer", "null"]}});
    let tool = Tool { name: "f".into(), parameters: json!({"type": "object", "properties": properties}) };
    let spec = Spec::ToolCall { tools: vec![tool], arguments_key: "arguments".into() };
    let call = COMPILER.compile(&spec, Options::default()).unwrap();
    let mut guard = COMPILER.guard(&[]).unwrap();
    guard.constrain_in(&call, &Arc::new(Notation::new(rules(), &BYTES)), true).unwrap();
    write(guard, wanted, BUDGET);
}

/// Takes the first allowed byte from each wanted one on. The guard's `finish` fails if a JSON value is not valid.
fn write(mut guard: Guard, wanted: &[u8], budget: usize) -> Vec<u8> {
    let mut reply = Vec::new();
    while reply.len() < budget {
        let (left, first) = (budget - reply.len(), wanted.get(reply.len()).copied().unwrap_or(b'"'));
        let masks = guard.masks(left).unwrap();
        let byte = (0..=255).map(|step| first.wrapping_add(step)).find(|&byte| masks.allows(byte.into()));
        let mut verdict = byte.map_or_else(|| None, |byte| Some(guard.offer(byte.into(), left).unwrap()));
        if verdict == Some(Verdict::Accepted) {
            reply.extend(byte);
            if reply.len() < budget && !guard.is_complete().unwrap() {
                guard.release();
                continue;
            }
            verdict = Some(guard.finish(0).unwrap());
        }
        match verdict.unwrap_or_else(|| guard.back_off().unwrap()) {
            Verdict::Accepted => break,
            Verdict::Rewind { keep } => reply.truncate(keep),
            Verdict::DeadEnd { keep } => return reply[..keep].to_vec(),
        }
    }
    reply
}
