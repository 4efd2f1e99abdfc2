//! Deleting from the cache.

use pellucid_checkpoint::Want;

use crate::hub_names::gguf_repository;
use crate::mock_hub::{COMMIT, Fault, MockHub, NAME, WEIGHTS};
use crate::support::{assert_says, folder_with};

#[test]
fn a_bare_name_removes_the_whole_repository_and_no_other() {
    let mock = MockHub::tiny_chat();
    mock.get().unwrap();
    let other = mock.resolve("tiny", Want::Everything).unwrap();
    let removed = mock.hub().remove("hf.co/acme/tiny").unwrap();
    let size: u64 = mock.state().files.values().map(|file| file.len() as u64).sum();
    assert_eq!(removed.models, [NAME]);
    // The rest is the listing and the ref.
    assert!((size..size + 2000).contains(&removed.bytes), "{removed:?}");
    assert!(!mock.cached("").exists() && other.join(WEIGHTS).is_file());
    assert_says(mock.hub().remove(NAME), "is not in the cache");
}

#[test]
fn a_revision_goes_without_the_files_that_another_shares() {
    let mock = MockHub::tiny_chat();
    mock.get().unwrap();
    let old_weights = mock.weights_blob();
    mock.state().commit = "2".repeat(40);
    mock.state().files.get_mut(WEIGHTS).unwrap()[5000] ^= 1;
    mock.pull(Want::Everything).unwrap();
    mock.resolve("acme/tiny@refs/pr/1", Want::Everything).unwrap();
    mock.take_requests();

    let old = format!("{NAME}@{COMMIT}");
    assert_eq!(mock.hub().remove(&old).unwrap().models, [old]);
    assert_eq!(mock.hub().remove("acme/tiny@refs/pr/1").unwrap().models, ["acme/tiny@refs/pr/1"]);
    assert!(!old_weights.exists());
    mock.assert_sound_for_python();
    mock.assert_serves_whole_model();
    assert!(mock.take_requests().is_empty());

    assert_eq!(mock.hub().remove("acme/tiny@main").unwrap().models, [NAME]);
    assert!(!mock.cached("").exists());
}

#[test]
fn a_tag_removes_one_gguf_model_however_far_it_came() {
    let mock = gguf_repository();
    let kept = mock.resolve("acme/tiny:UD-Q4_K_M", Want::Everything).unwrap();
    mock.resolve("acme/tiny:Q8_0", Want::Everything).unwrap();
    mock.resolve("acme/tiny:BF16", Want::Headers).unwrap();
    mock.fail("m-BF16.gguf", Fault::Cut(50_000), 1);
    mock.fail("m-BF16.gguf", Fault::Page(403, ""), 1);
    assert_says(mock.resolve("acme/tiny:BF16", Want::Everything), "403");

    // That tag is in the kept file's name, but names another file.
    assert_says(mock.hub().remove("acme/tiny:Q4_K_M"), "m-Q4_K_M.gguf of acme/tiny is not in the cache");
    for name in ["acme/tiny:Q8_0", "acme/tiny:BF16"] {
        assert_eq!(mock.hub().remove(name).unwrap().models, [name]);
    }
    assert!(kept.is_file());
    assert_eq!(std::fs::read_dir(mock.cached("blobs")).unwrap().count(), 1);
    mock.assert_sound_for_python();

    mock.hub().remove("acme/tiny:UD-Q4_K_M").unwrap();
    assert!(!mock.cached("").exists());
}

#[test]
fn nothing_outside_the_cache_is_deleted() {
    let (mock, own) = (MockHub::tiny_chat(), folder_with([(WEIGHTS, "mine")]));
    assert_says(mock.hub().remove(own.path().to_str().unwrap()), "of your own");
    #[cfg(unix)]
    {
        let link = mock.get().unwrap().join("own.safetensors");
        std::os::unix::fs::symlink(own.path().join(WEIGHTS), link).unwrap();
        mock.hub().remove("acme/tiny@main").unwrap();
    }
    assert!(own.path().join(WEIGHTS).is_file());
}
