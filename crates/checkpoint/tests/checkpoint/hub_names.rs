//! What `-m` accepts.

use std::fs;

use pellucid_checkpoint::{Checkpoint, Want};

use crate::mock_hub::{COMMIT, MockHub, NAME};
use crate::support::{assert_says, bytes_of, fixture, folder_with, split_gguf};

fn gguf_repository() -> MockHub {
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
    let head = mock.resolve("acme/tiny:Q8_0", Want::Tokenizer).unwrap();
    assert_eq!(Checkpoint::open(head).unwrap().tensors().len(), 0);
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
    assert_eq!(mock.resolve("acme/tiny:BF16", Want::Tokenizer).unwrap(), head);
    assert!(mock.take_requests().is_empty());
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
        "tiny",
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
