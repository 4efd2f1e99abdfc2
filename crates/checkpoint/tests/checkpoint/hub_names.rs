//! What `-m` accepts.

use std::fs;

use pellucid_checkpoint::{Checkpoint, Want};

use crate::mock_hub::{COMMIT, MockHub, NAME};
use crate::support::{assert_says, bytes_of, fixture, folder_with, split_gguf};

pub fn gguf_repository() -> MockHub {
    let model = fs::read(fixture("gguf/qwen2.gguf")).unwrap();
    let names = ["m-Q4_K_M", "m-UD-Q4_K_M", "m-Q4_K_S", "my m.f16", "m-BF16", "mmproj-m-f16"];
    let files = names.map(|name| (format!("{name}.gguf"), [&model, name.as_bytes()].concat()));
    MockHub::new(files.into_iter().chain(split_gguf("Q8_0/m-Q8_0")))
}

#[test]
fn a_tag_picks_one_gguf_file_by_a_whole_word() {
    let mock = gguf_repository();
    for (suffix, file) in [
        (":Q4_K_M", "m-Q4_K_M.gguf"),
        (":UD-Q4_K_M", "m-UD-Q4_K_M.gguf"),
        (":F16@main", "my m.f16.gguf"),
        ("@main:bf16", "m-BF16.gguf"),
        (":m-Q4_K_S.gguf", "m-Q4_K_S.gguf"),
    ] {
        let path = mock.resolve(&format!("{NAME}{suffix}"), Want::Everything).unwrap();
        assert!(path.ends_with(file), "{path:?}");
        assert_eq!(mock.take_downloads(), [file.replace(' ', "%20")]);
    }
    let choices = ":Q8_0 :BF16 :Q4_K_M :Q4_K_S :UD-Q4_K_M :f16";
    assert_says(mock.resolve("acme/tiny:Q4_K", Want::Everything), choices);
    assert_says(mock.get(), choices);

    let models = mock.hub().cached_models();
    assert_eq!(models.len(), 5);
    for model in models {
        assert!(model.complete && mock.resolve(&model.name, Want::Everything).unwrap() == model.path);
    }
}

#[test]
fn a_split_gguf_comes_with_all_its_parts() {
    let mock = gguf_repository();
    for (want, tensors) in [(Want::Tokenizer, 1), (Want::Headers, 2)] {
        let header = mock.resolve("acme/tiny:Q8_0", want).unwrap();
        assert_eq!(Checkpoint::open_headers(header).unwrap().tensors().len(), tensors);
    }
    assert!(!mock.cached("blobs").exists());
    let checkpoint = Checkpoint::open(mock.resolve("acme/tiny:Q8_0", Want::Everything).unwrap()).unwrap();
    assert_eq!(bytes_of(&checkpoint, "t1"), [2; 4]);
}

#[test]
fn a_ggufs_tokenizer_comes_without_its_weights() {
    let mock = gguf_repository();
    mock.fail("m-BF16.gguf", crate::mock_hub::Fault::Cut(20_000), usize::MAX);
    let head = mock.resolve("acme/tiny:BF16", Want::Tokenizer).unwrap();
    let whole = Checkpoint::open(fixture("gguf/qwen2.gguf")).unwrap();
    assert_eq!(Checkpoint::open_without_weights(&head).unwrap().gguf(), whole.gguf());
    mock.take_requests();
    assert_eq!(mock.resolve("acme/tiny:BF16", Want::Headers).unwrap(), head);
    assert!(mock.take_requests().is_empty());
    mock.assert_sound_for_python();

    let headers = Checkpoint::open_headers(&head).unwrap();
    assert!(headers.tensors().eq(whole.tensors()));
    assert_says(headers.read(headers.tensors().next().unwrap(), 0, &mut [0]), "headers alone");
    let listed = mock.hub().cached_models();
    assert_eq!((&*listed[0].name, &listed[0].path, listed[0].complete), ("acme/tiny:BF16", &head, false));
}

#[test]
fn a_url_of_the_hub_names_its_model() {
    let mock = MockHub::tiny_chat();
    let path = mock.get().unwrap();
    for name in [
        "hf.co/acme/tiny",
        "hf://acme/tiny",
        "huggingface.co/acme/tiny@main",
        "https://huggingface.co/acme/tiny/",
        "https://huggingface.co/acme/tiny?library=transformers#usage",
        "https://huggingface.co/acme/tiny/tree/main",
        "https://huggingface.co/acme/tiny/blob/main/config.json",
        "https://huggingface.co/acme/tiny/tree/refs%2Fpr%2F1",
        "https://huggingface.co/acme/tiny/tree/refs/pr/1",
    ] {
        assert_eq!(mock.resolve(name, Want::Everything).unwrap(), path, "{name}");
    }
    let mock = gguf_repository();
    for (name, file) in [
        ("hf.co/acme/tiny:Q4_K_S", "m-Q4_K_S.gguf"),
        ("https://huggingface.co/acme/tiny/resolve/main/m-UD-Q4_K_M.gguf?download=true", "m-UD-Q4_K_M.gguf"),
        ("https://huggingface.co/acme/tiny/blob/main/my%20m.f16.gguf", "my m.f16.gguf"),
        ("https://hf.co/acme/tiny/blob/main/Q8_0/m-Q8_0-00002-of-00002.gguf", "m-Q8_0-00001-of-00002.gguf"),
    ] {
        assert!(mock.resolve(name, Want::Everything).unwrap().ends_with(file), "{name}");
    }
}

#[test]
fn an_old_name_without_an_owner_is_cached_where_python_keeps_it() {
    let mock = MockHub::tiny_chat();
    let path = mock.resolve("tiny", Want::Everything).unwrap();
    assert_eq!(path, mock.hub().cache_dir().join("models--tiny/snapshots").join(COMMIT));
    assert_eq!(mock.hub().cached_models()[0].name, "tiny");
    assert_says(mock.resolve("typo", Want::Everything), "typo is not a folder here");
}

#[test]
fn a_revision_is_a_branch_or_a_commit() {
    let mock = MockHub::tiny_chat();
    let by_branch = mock.resolve("acme/tiny@refs/pr/1", Want::Everything).unwrap();
    assert_eq!(fs::read_to_string(mock.cached("refs/refs/pr/1")).unwrap(), COMMIT);
    mock.take_requests();
    assert_eq!(mock.resolve(&format!("{NAME}@{COMMIT}"), Want::Everything).unwrap(), by_branch);
    assert!(mock.take_requests().is_empty());
    assert_says(mock.resolve("acme/tiny@v9", Want::Everything), "no revision \"v9\"");
}

#[test]
fn an_unknown_model_is_named_and_leaves_nothing_in_the_cache() {
    let mock = MockHub::tiny_chat();
    assert!(
        assert_says(mock.resolve("acme/typo", Want::Everything), "acme/typo is not a folder").is_bad_input()
    );
    assert!(!mock.hub().cache_dir().exists());
}

#[test]
fn paths_and_malformed_names_never_reach_the_hub() {
    let mock = MockHub::tiny_chat();
    for path in [fixture("models/tiny-chat"), fixture("gguf/phi3.gguf")] {
        assert_eq!(mock.resolve(path.to_str().unwrap(), Want::Everything).unwrap(), path);
    }
    let folder = folder_with([("m-Q4_0.gguf", ""), ("m-Q8_0.gguf", "")]);
    let tagged = format!("{}:q8_0", folder.path().display());
    assert_eq!(mock.resolve(&tagged, Want::Everything).unwrap(), folder.path().join("m-Q8_0.gguf"));

    let bad = [
        "",
        "tiny.gguf",
        "https://example.invalid/acme/tiny",
        "https://huggingface.co/datasets/acme/tiny",
        "hf.co/acme/tiny/tree/%2E%2E",
        "./tiny",
        "../tiny",
        "a/b/c",
        "models/m.gguf",
        "a/b c",
        "a--b/c",
        "a/b@../c",
        "a/b@",
        "a/b:",
    ];
    for name in bad {
        assert_says(mock.resolve(name, Want::Everything), "not a file or folder here, nor a hub name");
    }
    assert!(mock.take_requests().is_empty());
}
