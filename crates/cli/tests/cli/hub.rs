//! Downloads, from a hub on loopback.

use std::net::TcpListener;

use crate::mock_hub::{Fault, MockHub, NAME, WEIGHTS};
use crate::support::{Pellucid, assert_has, pellucid};

const RUN: &str = "run Hi --seed 1 --max-tokens 8";
const ALWAYS: usize = usize::MAX;

pub fn online(hub: &MockHub, words: &str) -> Pellucid {
    let command = pellucid(words).env("HF_ENDPOINT", &hub.url).env("HF_HOME", hub.home.path());
    command.env("HF_HUB_OFFLINE", "0").env("PELLUCID_MODEL", NAME)
}

#[track_caller]
fn assert_answers_like_the_folder(hub: &MockHub) {
    assert_eq!(online(hub, RUN).exits(0).stdout, pellucid(RUN).exits(0).stdout);
}

#[test]
fn a_model_is_downloaded_once_and_then_needs_no_network() {
    let hub = MockHub::tiny_chat();
    assert_has(&online(&hub, RUN).exits(0).stderr, &["downloaded model.safetensors (281.34 kB)"]);
    hub.take_requests();
    assert_answers_like_the_folder(&hub);
    assert!(hub.take_requests().is_empty());
}

#[test]
fn models_tells_a_tokenizer_from_a_model_that_pull_has_completed() {
    let hub = MockHub::tiny_chat();
    assert_eq!(online(&hub, "models").json(), serde_json::json!([]));
    online(&hub, "tokens Hi").exits(0);
    assert!(!hub.take_downloads().contains(&WEIGHTS.to_owned()));
    assert_has(&online(&hub, "models").exits(0).stdout, &[NAME, "no: "]);
    let path = online(&hub, "pull").arg(NAME).exits(0).stdout;
    assert!(std::path::Path::new(path.trim()).join(WEIGHTS).is_file());
    assert_has(&online(&hub, "models").exits(0).stdout, &[NAME, "yes"]);
}

#[test]
fn an_unknown_or_gated_model_is_bad_input() {
    let hub = MockHub::tiny_chat();
    online(&hub, "pull acme/other").fails(2, &["acme/other"]);
    hub.fail("tokenizer.json", Fault::Page(401, "GatedRepo"), ALWAYS);
    online(&hub, RUN).fails(2, &["gated", "HF_TOKEN"]);
}

#[test]
fn an_unsupported_model_is_refused_before_its_weights_are_fetched() {
    let hub = MockHub::tiny_chat();
    hub.state().files.insert("config.json".into(), br#"{"model_type": "mamba"}"#.into());
    online(&hub, "pull").fails(2, &["mamba"]);
    assert!(!hub.take_downloads().contains(&WEIGHTS.to_owned()));
}

#[test]
fn no_network_is_a_failure_that_names_the_hub() {
    // It stays bound, so that nobody else can take the port, and hangs up on everyone.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let run = pellucid("run Hi -m acme/tiny").env("HF_HUB_OFFLINE", "0");
    run.env("HF_ENDPOINT", format!("http://{address}")).fails(1, &[&address]);
    pellucid("run Hi -m acme/tiny").fails(2, &["HF_HUB_OFFLINE"]);
}

#[test]
fn a_cut_download_resumes() {
    let hub = MockHub::tiny_chat();
    hub.fail(WEIGHTS, Fault::Cut(100_000), 1);
    assert_answers_like_the_folder(&hub);
    assert_eq!(hub.take_offsets(), [0, 100_000]);
}

#[test]
fn a_stall_or_an_error_page_fails_and_leaves_a_sound_cache() {
    for (fault, status) in [(Fault::Stall(0), 1), (Fault::Page(200, ""), 1), (Fault::Page(403, ""), 2)] {
        let hub = MockHub::tiny_chat();
        online(&hub, "tokens Hi").exits(0);
        hub.fail(WEIGHTS, fault, ALWAYS);
        online(&hub, "pull").env("HF_HUB_DOWNLOAD_TIMEOUT", "0.5").fails(status, &[WEIGHTS]);
        hub.heal();
        assert_answers_like_the_folder(&hub);
    }
}

#[test]
fn two_downloads_at_once_leave_a_sound_cache() {
    let hub = MockHub::tiny_chat();
    std::thread::scope(|scope| {
        scope.spawn(|| online(&hub, "pull").exits(0));
        scope.spawn(|| assert_answers_like_the_folder(&hub));
    });
    hub.assert_serves_whole_model();
}
