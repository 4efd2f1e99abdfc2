//! Fixtures, and a writer of GGUF files.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use pellucid_checkpoint::{Checkpoint, Error};
use tempfile::TempDir;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

/// The files of a model among the fixtures, by name.
pub fn model_files(model: &str) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(fixture("models").join(model)).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

pub fn folder_with(files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

pub fn bytes_of(checkpoint: &Checkpoint, name: &str) -> Vec<u8> {
    let tensor = checkpoint.tensor(name).unwrap();
    let mut bytes = vec![0; tensor.byte_len];
    checkpoint.read(tensor, 0, &mut bytes).unwrap();
    bytes
}

#[track_caller]
pub fn assert_says<T: Debug>(result: Result<T, Error>, phrase: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(phrase), "expected {phrase:?} in: {error}");
    error
}

pub fn gguf_string(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&(text.as_ref().len() as u64).to_le_bytes(), text.as_ref()].concat()
}

pub fn gguf_list(kind: u32, len: u64, items: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &len.to_le_bytes(), items].concat()
}

#[derive(Default)]
pub struct GgufWriter {
    keys: Vec<Vec<u8>>,
    tensors: Vec<Vec<u8>>,
    data: Vec<u8>,
}

impl GgufWriter {
    pub fn key(mut self, key: &str, kind: u32, value: impl AsRef<[u8]>) -> Self {
        self.keys.push([&gguf_string(key)[..], &kind.to_le_bytes(), value.as_ref()].concat());
        self
    }

    /// `dimensions` are in the file's order, innermost first.
    pub fn tensor(mut self, name: &str, dimensions: &[u64], ggml_type: u32, bytes: &[u8]) -> Self {
        self.data.resize(self.data.len().next_multiple_of(32), 0);
        let mut info = gguf_string(name);
        info.extend((dimensions.len() as u32).to_le_bytes());
        info.extend(dimensions.iter().flat_map(|len| len.to_le_bytes()));
        info.extend(ggml_type.to_le_bytes());
        info.extend((self.data.len() as u64).to_le_bytes());
        self.tensors.push(info);
        self.data.extend(bytes);
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.keys.len()].map(|count| (count as u64).to_le_bytes()).concat();
        let mut file =
            [b"GGUF\x03\0\0\0".to_vec(), counts, self.keys.concat(), self.tensors.concat()].concat();
        file.resize(file.len().next_multiple_of(32), 0);
        file.extend(&self.data);
        file
    }
}

/// A model in two parts, which hold the tensors `t0` and `t1`.
pub fn split_gguf(stem: &str) -> Vec<(String, Vec<u8>)> {
    let part = |index: u16| {
        let writer = GgufWriter::default()
            .key("split.no", 2, index.to_le_bytes())
            .key("split.count", 2, 2_u16.to_le_bytes())
            .key("split.tensors.count", 5, 2_i32.to_le_bytes())
            .tensor(&format!("t{index}"), &[1], 0, &[index as u8 + 1; 4]);
        (format!("{stem}-0000{}-of-00002.gguf", index + 1), writer.bytes())
    };
    vec![part(0), part(1)]
}
