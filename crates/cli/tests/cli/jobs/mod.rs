//! `batch`, `tune` and the run store, which take several commands in one folder.

mod batch;
#[cfg(unix)]
mod crashes;
mod guarantees;
mod input;
mod store;
mod tune;
mod workbook;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Pellucid, pellucid};

const SCHEMA: &str = r#"{"type": "object", "required": ["size", "status"], "additionalProperties": false,
    "properties": {"size": {"enum": [1, 2, 3]}, "status": {"enum": ["=open", "=shut"]}}}"#;

struct Folder(TempDir);

impl Folder {
    fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write(name, bytes);
        folder.write("schema.json", SCHEMA);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn rows(&self, name: &str) -> Vec<Value> {
        json_lines(&self.read(name))
    }

    fn names(&self) -> Vec<String> {
        let files = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn run(&self, words: &str) -> Pellucid {
        let mut program = pellucid(words);
        program.command.current_dir(self.0.path());
        program
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn prompts(count: usize) -> String {
    (1..=count).map(|row| format!("{{\"id\": \"r{row}\", \"prompt\": \"Message number {row}\"}}\n")).collect()
}

/// A row without the parts that may differ between two runs.
fn lasting(mut row: Value) -> Value {
    for part in [
        "id",
        "created",
        "usage/prompt_tokens_details",
        "pellucid/timings",
        "pellucid/run_id",
        "pellucid/cached",
    ] {
        let pointer = format!("/response/{part}");
        let (outer, name) = pointer.rsplit_once('/').unwrap();
        row.pointer_mut(outer).and_then(Value::as_object_mut).map(|fields| fields.shift_remove(name));
    }
    row
}

fn column(rows: &[Value], pointer: &str) -> Value {
    rows.iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}
