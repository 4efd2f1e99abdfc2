//! Networks and hubs that misbehave.

use std::net::TcpListener;
use std::sync::{Arc, Barrier, mpsc};
use std::{fs, thread};

use pellucid_checkpoint::{Hub, Want, resolve};

use crate::mock_hub::{COMMIT, Fault, MockHub, NAME, WEIGHTS};
use crate::support::{assert_says, fixture, model_files};

/// The hub at `url`, with the mock's cache, given up on after `seconds` of silence.
fn with_timeout(mock: &MockHub, url: &str, seconds: &str) -> Hub {
    let hub = Hub::from_vars(|name| match name {
        "HF_ENDPOINT" => Some(url.into()),
        "HF_HOME" => Some(mock.home.path().into()),
        "HF_HUB_DOWNLOAD_TIMEOUT" => Some(seconds.into()),
        _ => None,
    });
    hub.unwrap()
}

const ALWAYS: usize = usize::MAX;

#[test]
fn a_cut_download_resumes_for_as_long_as_it_gains() {
    let mock = MockHub::tiny_chat();
    mock.fail(WEIGHTS, Fault::Cut(60_000), ALWAYS);
    mock.assert_serves_whole_model();
    assert_eq!(mock.take_offsets(), [0, 60_000, 120_000, 180_000, 240_000]);
}

/// A hub that gave 50,000 bytes of the weights to a run that then failed.
fn interrupted() -> MockHub {
    let mock = MockHub::tiny_chat();
    mock.fail(WEIGHTS, Fault::Cut(50_000), 1);
    mock.fail(WEIGHTS, Fault::Cut(0), ALWAYS);
    assert!(!assert_says(mock.get(), "run it again to resume").is_bad_input());
    mock.heal();
    mock.take_requests();
    mock
}

#[test]
fn a_later_run_resumes_and_reports_from_where_the_last_stopped() {
    let mock = interrupted();
    assert!(!mock.hub().cached_models()[0].complete);
    let mut reports = Vec::new();
    resolve(NAME, Want::Everything, &mock.hub(), |p| reports.push((p.file.to_owned(), p.done, p.total)))
        .unwrap();
    let size = mock.state().files[WEIGHTS].len() as u64;
    assert_eq!(reports.first(), Some(&(WEIGHTS.into(), 50_000, size)));
    assert_eq!(reports.last(), Some(&(WEIGHTS.into(), size, size)));
    assert_eq!(mock.take_offsets(), [50_000]);
    mock.assert_serves_whole_model();
}

#[test]
fn a_server_that_ignores_ranges_still_gives_a_sound_file() {
    let mock = interrupted();
    mock.fail(WEIGHTS, Fault::IgnoreRange, ALWAYS);
    mock.assert_serves_whole_model();
    assert_eq!(mock.take_offsets(), [50_000]);
}

#[test]
fn a_damaged_partial_file_is_fetched_afresh() {
    for (len, offsets) in [(50_000, &[50_000, 0][..]), (900_000, &[0])] {
        let mock = interrupted();
        fs::write(mock.weights_blob().with_extension("incomplete"), vec![7; len]).unwrap();
        mock.assert_serves_whole_model();
        assert_eq!(mock.take_offsets(), offsets);
    }
}

#[test]
fn a_stalled_download_times_out() {
    for fault in [Fault::Stall(0), Fault::Silence] {
        let mock = MockHub::tiny_chat();
        mock.resolve(NAME, Want::Tokenizer).unwrap();
        mock.fail(WEIGHTS, Fault::Stall(1000), 1);
        mock.fail(WEIGHTS, fault, ALWAYS);
        let impatient = with_timeout(&mock, &mock.url, "0.2");
        assert_says(resolve(NAME, Want::Everything, &impatient, |_| {}), "HF_HUB_DOWNLOAD_TIMEOUT");
        mock.heal();
        mock.assert_serves_whole_model();
    }
}

#[test]
fn an_error_page_or_a_flipped_bit_is_never_cached() {
    for (file, fault, cause) in [
        (WEIGHTS, Fault::Page(403, ""), "403"),
        (WEIGHTS, Fault::Page(200, ""), "error page"),
        (WEIGHTS, Fault::UnsizedPage, "cannot download model.safetensors"),
        (WEIGHTS, Fault::FlipByte, "checksum"),
        ("tokenizer.json", Fault::FlipByte, "checksum"),
        ("tokenizer.json", Fault::Page(404, ""), "404"),
        ("tokenizer.json", Fault::Page(401, "GatedRepo"), "is gated\n  accept its terms"),
        ("revision/main", Fault::Page(200, ""), "not the hub's JSON"),
    ] {
        let mock = MockHub::tiny_chat();
        mock.fail(file, fault, ALWAYS);
        assert_says(mock.get(), cause);
        assert!(!mock.cached("snapshots").join(COMMIT).join(file).exists() && !mock.weights_blob().exists());
        mock.heal();
        mock.assert_serves_whole_model();
    }
}

#[test]
fn a_busy_hub_is_asked_again_but_not_for_ever() {
    let mock = MockHub::tiny_chat();
    mock.fail("revision/main", Fault::Page(429, ""), ALWAYS);
    assert_says(mock.get(), "429");
    mock.heal();
    mock.fail(WEIGHTS, Fault::Page(503, ""), 1);
    mock.assert_serves_whole_model();
}

#[test]
fn a_wait_that_the_hub_asks_for_is_announced_and_kept() {
    for header in ["retry-after: 1", r#"ratelimit: "api";r=0;t=1"#] {
        let (mock, (sender, announced)) = (MockHub::tiny_chat(), mpsc::channel());
        mock.fail("revision/main", Fault::Busy(header), 1);
        let hub = mock.hub().on_wait(Arc::new(move |wait| sender.send(wait.to_owned()).unwrap()));
        resolve(NAME, Want::Everything, &hub, |_| {}).unwrap();
        assert_eq!(Vec::from_iter(announced.try_iter()), ["the hub is busy, so the download waits for 1 s"]);
    }
    let mock = MockHub::tiny_chat();
    mock.fail("revision/main", Fault::Busy("retry-after: 86400"), ALWAYS);
    assert_says(mock.get(), "a wait of 86400 s");
    assert_eq!(mock.take_requests().len(), 1);
}

#[test]
fn a_dropped_connection_is_tried_again_at_every_step() {
    let mock = MockHub::tiny_chat();
    mock.state().files.insert("m-F32.gguf".into(), fs::read(fixture("gguf/qwen2.gguf")).unwrap());
    for ending in ["revision/main", "recursive=true", "tokenizer.json", WEIGHTS, "m-F32.gguf"] {
        mock.fail(ending, Fault::HangUp, 1);
        mock.fail(ending, Fault::Cut(20), 1);
    }
    mock.get().unwrap();
    mock.resolve("acme/tiny:F32", Want::Headers).unwrap();
}

#[test]
fn a_refused_token_is_left_out_and_named_only_if_that_fails_too() {
    let mock = MockHub::tiny_chat();
    let hub = mock.hub().token("hf_expired");
    resolve(NAME, Want::Everything, &hub, |_| {}).unwrap();
    assert_eq!(mock.take_requests().iter().filter(|request| request.authorization.is_some()).count(), 1);
    assert_says(resolve("acme/private", Want::Everything, &hub, |_| {}), "log in again");
}

#[test]
fn no_token_is_sent_when_implicit_ones_are_disabled() {
    let mock = MockHub::tiny_chat();
    let hub = Hub::from_vars(|name| match name {
        "HF_ENDPOINT" => Some(mock.url.clone().into()),
        "HF_HOME" => Some(mock.home.path().into()),
        "HF_TOKEN" => Some("hf_test".into()),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN" => Some("1".into()),
        _ => None,
    });
    let hub = hub.unwrap();
    resolve(NAME, Want::Everything, &hub, |_| {}).unwrap();
    assert_says(resolve("acme/private", Want::Everything, &hub, |_| {}), "HF_HUB_DISABLE_IMPLICIT_TOKEN");
    assert!(mock.take_requests().iter().all(|request| request.authorization.is_none()));
}

#[test]
fn downloads_at_once_fetch_each_file_once_and_leave_a_sound_cache() {
    let (mock, start) = (MockHub::tiny_chat(), Barrier::new(4));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                start.wait();
                mock.assert_serves_whole_model();
            });
        }
    });
    let files: Vec<String> = mock.state().files.keys().cloned().collect();
    assert_eq!(mock.take_downloads(), files);
    assert_eq!(fs::read_dir(mock.cached("blobs")).unwrap().count(), files.len());
}

#[test]
fn a_download_that_python_has_locked_is_waited_for() {
    let mock = interrupted();
    let blob = mock.weights_blob();
    let locks = mock.hub().cache_dir().join(".locks/models--acme--tiny");
    let mut lock = fs::File::create(locks.join(blob.file_name().unwrap()).with_extension("lock")).ok();
    lock.as_ref().unwrap().lock().unwrap();
    let finish = |_: pellucid_checkpoint::Progress| {
        fs::copy(fixture("models/tiny-chat").join(WEIGHTS), &blob).unwrap();
        lock = None;
    };
    resolve(NAME, Want::Everything, &mock.hub(), finish).unwrap();
    assert!(mock.take_downloads().is_empty());
    mock.assert_serves_whole_model();
}

#[test]
fn no_network_and_a_bad_endpoint_are_named() {
    let mock = MockHub::tiny_chat();
    // A port of our own whose listener never answers.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let get = |url: &str| resolve(NAME, Want::Tokenizer, &with_timeout(&mock, url, "0.1"), |_| {});
    assert!(!assert_says(get(&url), &format!("{url} sent nothing")).is_bad_input());
    assert_says(get("not a URL"), "HF_ENDPOINT");
    mock.fail("revision/main", Fault::Cut(3), ALWAYS);
    assert_says(mock.get(), "check the network");
}

#[test]
fn the_token_goes_to_the_hub_and_never_to_another_host() {
    let mock = MockHub::tiny_chat();
    let hub = mock.hub().token("hf_test\n");
    resolve(NAME, Want::Everything, &hub, |_| {}).unwrap();
    let requests = mock.take_requests();
    assert!(requests.iter().any(|request| request.to_cdn));
    for request in requests {
        assert_eq!(
            request.authorization.as_deref(),
            (!request.to_cdn).then_some("Bearer hf_test"),
            "{request:?}"
        );
    }
    assert!(!format!("{hub:?}").contains("hf_test"));
    let error = assert_says(resolve("acme/other", Want::Tokenizer, &hub.token("hf_a\nb"), |_| {}), "stray");
    assert!(!error.to_string().contains("hf_a"));
}

#[test]
fn names_from_the_hub_never_lead_out_of_the_cache() {
    let escape = "../../../../escaped";
    let outside =
        |mock: &MockHub| fs::read_dir(mock.home.path()).unwrap().any(|e| e.unwrap().file_name() != "hub");

    let mock = MockHub::new([]);
    let absolute = mock.home.path().join("escaped").display().to_string();
    for name in [escape, &absolute, "..\\escaped", "a/../../../../../escaped"] {
        mock.state().files.insert(format!("{name}-Q8_0.gguf"), vec![1]);
    }
    assert_says(mock.resolve("acme/tiny:Q8_0", Want::Everything), "has no GGUF file");
    assert!(!outside(&mock));

    let mock = MockHub::new(model_files("mistral"));
    let index = format!(r#"{{"weight_map": {{"t": "{escape}"}}}}"#);
    mock.state()
        .files
        .extend([("model.safetensors.index.json".into(), index.into()), (escape.into(), vec![1])]);
    assert_says(mock.get(), "outside its folder");
    assert!(!outside(&mock));

    let mock = MockHub::tiny_chat();
    mock.state().false_checksum = Some("../../../escaped".into());
    assert_says(mock.get(), "no valid checksum");
    mock.state().commit = "../../../escaped".into();
    assert_says(mock.get(), "names no commit");
    assert!(!outside(&mock));
}

#[test]
fn a_gated_models_hidden_checksums_are_not_remembered() {
    let mock = MockHub::tiny_chat();
    mock.state().false_checksum = Some("*".repeat(64));
    assert_says(mock.get(), "is gated");
    mock.state().false_checksum = None;
    mock.assert_serves_whole_model();
}
