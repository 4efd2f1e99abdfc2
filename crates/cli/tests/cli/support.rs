//! Runs the binary apart from the user's cache and settings, and away from the network.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(path)
}

pub fn model_files(model: &str) -> Vec<(String, Vec<u8>)> {
    let files = fs::read_dir(fixture("models").join(model)).unwrap().flatten();
    files.map(|file| (file.file_name().to_string_lossy().into(), fs::read(file.path()).unwrap())).collect()
}

/// A command line that is yet to run, in a folder of its own. Its default model is `tiny-chat`.
pub struct Pellucid {
    pub command: Command,
    pub folder: TempDir,
    input: Vec<u8>,
}

/// `words` are split at spaces; add others with `arg`.
pub fn pellucid(words: &str) -> Pellucid {
    let folder = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_pellucid"));
    command.args(words.split_whitespace()).current_dir(&folder).env_clear();
    command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "SYSTEMROOT"));
    command.env("PELLUCID_MODEL", fixture("models/tiny-chat"));
    command.env("HF_HOME", folder.path().join("cache")).env("HF_HUB_OFFLINE", "1");
    Pellucid { command, folder, input: Vec::new() }
}

impl Pellucid {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = bytes.into();
        self
    }

    #[track_caller]
    pub fn exits(mut self, status: i32) -> Ran {
        let command = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), self.input);
        std::thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{:?}\n{stdout}\n{stderr}", self.command.get_args());
        Ran { stdout, stderr, folder: self.folder }
    }

    #[track_caller]
    pub fn json(self) -> Value {
        self.arg("--json").exits(0).json()
    }

    /// It prints no result, and an error that has each of these parts.
    #[track_caller]
    pub fn fails(self, status: i32, parts: &[&str]) {
        let ran = self.exits(status);
        assert_eq!(ran.stdout.trim(), "");
        assert_has(&ran.stderr, &["error:"]);
        assert_has(&ran.stderr, parts);
    }
}

pub struct Ran {
    pub stdout: String,
    pub stderr: String,
    pub folder: TempDir,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The same text as editors save it.
pub fn encodings(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    [text.into(), windows.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}
