//! What is fetched, where it is kept, and when the network is left alone.

use std::fs;

use pellucid_checkpoint::{Checkpoint, Hub, Want, resolve};

use crate::mock_hub::{COMMIT, Fault, MockHub, NAME, WEIGHTS};
use crate::support::{assert_says, folder_with, model_files};

const SMALL_FILES: [&str; 5] = [
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
];

#[test]
fn only_needed_files_come_the_weights_last_and_then_nothing() {
    let mock = MockHub::tiny_chat();
    for unneeded in ["README.md", "pytorch_model.bin", "onnx/model.safetensors", "model-Q8_0.gguf"] {
        mock.state().files.insert(unneeded.into(), vec![1]);
    }
    let folder = mock.resolve(NAME, Want::Tokenizer).unwrap();
    assert_eq!(mock.take_downloads(), SMALL_FILES);
    assert!(Checkpoint::open_without_weights(&folder).unwrap().json("config.json").unwrap().is_some());

    assert_eq!(mock.get().unwrap(), folder);
    assert_eq!(mock.take_downloads(), [WEIGHTS]);
    Checkpoint::open(&folder).unwrap().require_weights().unwrap();

    for want in [Want::Tokenizer, Want::Everything] {
        assert_eq!(mock.resolve(NAME, want).unwrap(), folder);
    }
    assert!(mock.take_requests().is_empty());
}

#[test]
fn the_cache_has_pythons_layout() {
    let mock = MockHub::tiny_chat();
    mock.state().files.insert("chat_template.jinja".into(), b"hello\n".into());
    let folder = mock.get().unwrap();
    assert_eq!(folder, mock.cached("snapshots").join(COMMIT));
    assert_eq!(fs::read_to_string(mock.cached("refs/main")).unwrap(), COMMIT);
    // What `git hash-object` gives for those six bytes.
    #[cfg(unix)]
    assert_eq!(
        fs::read_link(folder.join("chat_template.jinja")).unwrap().to_str(),
        Some("../../blobs/ce013625030ba8dba906f756967f9e9ca394464a")
    );
}

#[test]
fn a_missing_shard_is_fetched_alone() {
    let mock = MockHub::new(model_files("mistral"));
    let shard = "model-00003-of-00003.safetensors";
    mock.resolve(NAME, Want::Tokenizer).unwrap();
    mock.fail(shard, Fault::Page(403, ""), 1);
    assert_says(mock.get(), shard);
    mock.take_requests();
    mock.assert_serves_whole_model();
    assert_eq!(mock.take_downloads(), [shard]);
}

#[test]
fn what_python_cached_needs_no_network() {
    let mock = MockHub::tiny_chat();
    let snapshot = format!("models--acme--tiny/snapshots/{COMMIT}");
    let files =
        model_files("tiny-chat").into_iter().map(|(name, bytes)| (format!("{snapshot}/{name}"), bytes));
    let cache = folder_with(files.chain([("models--acme--tiny/refs/main".into(), COMMIT.into())]));
    let (hub, snapshot) = (Hub::new(&mock.url, cache.path()), cache.path().join(snapshot));
    assert_eq!(resolve(NAME, Want::Everything, &hub, |_| {}).unwrap(), snapshot);

    fs::remove_file(snapshot.join("config.json")).unwrap();
    let offline = hub.clone().offline(true);
    assert_eq!(resolve(NAME, Want::Tokenizer, &offline, |_| {}).unwrap(), snapshot);
    assert_says(resolve(NAME, Want::Everything, &offline, |_| {}), "HF_HUB_OFFLINE");
    assert!(mock.take_requests().is_empty());

    resolve(NAME, Want::Everything, &hub, |_| {}).unwrap();
    assert_eq!(mock.take_downloads(), ["config.json"]);
}

#[test]
fn pull_moves_to_a_new_commit_only_once_it_is_whole() {
    let mock = MockHub::tiny_chat();
    let old = mock.get().unwrap();
    mock.state().commit = "2".repeat(40);
    mock.state().files.get_mut(WEIGHTS).unwrap()[5000] ^= 1;
    mock.take_requests();

    mock.fail(WEIGHTS, Fault::Page(403, ""), 1);
    let new = mock.pull(Want::Tokenizer).unwrap();
    assert_says(mock.pull(Want::Everything), "403");
    assert_eq!(mock.get().unwrap(), old);

    assert_eq!(mock.pull(Want::Everything).unwrap(), new);
    assert_eq!(mock.take_downloads(), [WEIGHTS, WEIGHTS]);
    mock.assert_serves_whole_model();
    let names: Vec<String> = mock.hub().cached_models().into_iter().map(|model| model.name).collect();
    assert_eq!(names, [NAME.into(), format!("{NAME}@{COMMIT}")]);
}

#[test]
fn pull_repairs_a_damaged_file() {
    let mock = MockHub::tiny_chat();
    mock.get().unwrap();
    fs::write(mock.weights_blob(), "damaged").unwrap();
    mock.take_requests();
    mock.pull(Want::Everything).unwrap();
    assert_eq!(mock.take_downloads(), [WEIGHTS]);
    mock.assert_serves_whole_model();
}

#[test]
fn a_repository_without_readable_weights_is_refused_before_any_download() {
    let mock = MockHub::tiny_chat();
    mock.state().files.remove(WEIGHTS);
    mock.state().files.insert("pytorch_model.bin".into(), vec![1]);
    assert_says(mock.get(), "pytorch_model.bin");
    assert!(mock.take_downloads().is_empty());
    mock.resolve(NAME, Want::Tokenizer).unwrap();
}

#[test]
fn cached_models_have_their_sizes_and_say_whether_they_are_whole() {
    let mock = MockHub::tiny_chat();
    assert_eq!(mock.hub().cached_models(), []);
    mock.resolve(NAME, Want::Tokenizer).unwrap();
    assert!(!mock.hub().cached_models()[0].complete);
    let path = mock.get().unwrap();
    let bytes = mock.state().files.values().map(|file| file.len() as u64).sum();
    let expected = pellucid_checkpoint::CachedModel { name: NAME.into(), path, bytes, complete: true };
    assert_eq!(mock.hub().cached_models(), [expected]);
}

fn hub_from(vars: &[(&str, &str)]) -> pellucid_checkpoint::Result<Hub> {
    Hub::from_vars(|name| vars.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()))
}

#[test]
fn the_variables_choose_the_cache_and_bad_values_are_refused() {
    let vars = [("HF_HUB_CACHE", "c"), ("HF_HOME", "h"), ("XDG_CACHE_HOME", "x")];
    for (skipped, expected) in ["c", "h/hub", "x/huggingface/hub"].into_iter().enumerate() {
        assert_eq!(hub_from(&vars[skipped..]).unwrap().cache_dir(), std::path::Path::new(expected));
    }
    for bad in
        [("HF_HUB_OFFLINE", "maybe"), ("HF_HUB_DOWNLOAD_TIMEOUT", "0"), ("HF_HUB_DOWNLOAD_TIMEOUT", "NaN")]
    {
        assert_says(hub_from(&[vars[1], bad]), bad.0);
    }
}

#[test]
fn the_variables_set_the_token_the_proxy_and_offline_mode() {
    let requests_with = |mock: &MockHub, extra: &[(&str, &str)]| {
        let base = [("HF_HOME", mock.home.path().to_str().unwrap()), ("HF_ENDPOINT", &mock.url)];
        let hub = hub_from(&[&base, extra].concat()).unwrap();
        pellucid_checkpoint::pull(NAME, Want::Tokenizer, &hub, |_| {}).map(|_| mock.take_requests())
    };
    let mock = MockHub::tiny_chat();
    fs::write(mock.home.path().join("token"), "\u{feff}hf_saved\r\n").unwrap();
    for (token, sent) in [("", "Bearer hf_saved"), ("hf_set", "Bearer hf_set")] {
        assert_eq!(
            requests_with(&mock, &[("HF_TOKEN", token)]).unwrap()[0].authorization.as_deref(),
            Some(sent)
        );
    }
    assert_says(requests_with(&mock, &[("HF_HUB_OFFLINE", "1")]), "HF_HUB_OFFLINE");

    let proxy = MockHub::tiny_chat();
    assert!(
        !requests_with(&mock, &[("HTTP_PROXY", &proxy.url), ("NO_PROXY", "a, 127.0.0.1")])
            .unwrap()
            .is_empty()
    );
    assert!(proxy.state().tunnels.is_empty());
    assert!(requests_with(&mock, &[("HTTP_PROXY", &proxy.url)]).unwrap().is_empty());
    assert_eq!(proxy.state().tunnels[0], format!("CONNECT {} HTTP/1.1", &mock.url["http://".len()..]));
    assert_says(requests_with(&mock, &[("ALL_PROXY", &proxy.url.replace("http", "socks5"))]), "HTTP proxy");
}

#[test]
#[ignore = "slow: downloads 270 MB from the real hub"]
fn the_real_hub_gives_a_model_that_opens() {
    let cache = tempfile::TempDir::new().unwrap();
    let hub = Hub::from_vars(|name| match name {
        "HF_HUB_CACHE" => Some(cache.path().into()),
        _ => std::env::var_os(name),
    });
    let folder =
        resolve("HuggingFaceTB/SmolLM2-135M-Instruct", Want::Everything, &hub.unwrap(), |_| {}).unwrap();
    let checkpoint = Checkpoint::open(folder).unwrap();
    assert_eq!(checkpoint.tensor("model.embed_tokens.weight").unwrap().shape, [49152, 576]);
}
