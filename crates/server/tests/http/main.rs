//! What the tests of the real binary cannot reach: an idle timeout short enough to wait for.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use pellucid_engine::{Engine, TextBans, request_memory};
use pellucid_server::{Config, Models, serve};

/// Starts a server that ends with the test process, and sends it `request`.
fn send(request: &str) -> (Engine, TcpStream) {
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/models/tiny-chat");
    let engine = Engine::builder(model).threads(1).load().unwrap();
    let mut served = Models::new(request_memory(&engine).clone(), TextBans::default());
    served.add_generator("tiny".to_owned(), engine.clone(), None);
    let (sender, address) = mpsc::channel();
    thread::spawn(move || {
        let config = Config { port: 0, idle_timeout: Duration::from_millis(500), ..Config::default() };
        serve(served, &config, |url| sender.send(url.replace("http://", "")).unwrap())
    });
    let mut socket = TcpStream::connect(address.recv().unwrap()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    (engine, socket)
}

fn post(body: &str, length: usize) -> String {
    format!("POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{body}")
}

fn all_of(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).expect("the server closes the connection");
    text
}

fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..12_000 {
        if condition() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("gave up waiting");
}

#[test]
fn headers_that_never_end_lose_their_connection() {
    assert!(!all_of(send("POST /v1/completions HTTP/1.1\r\nHost: loc").1).contains("200 OK"));
}

#[test]
fn a_body_that_never_ends_gets_408() {
    assert!(all_of(send(&post("{", 100)).1).starts_with("HTTP/1.1 408"));
}

#[test]
fn a_declared_size_past_the_limit_is_refused_before_the_body() {
    assert!(all_of(send(&post("", 1 << 30)).1).starts_with("HTTP/1.1 413"));
}

#[test]
fn a_stream_that_nobody_reads_is_cancelled() {
    let body = r#"{"prompt": "a", "stream": true, "logprobs": 0, "max_tokens": 1000000000, "ignore_eos": true,
                   "context_overflow": "drop_oldest", "context": 128}"#;
    let (engine, _unread) = send(&post(body, body.len()));
    wait_until(|| engine.stats().passes > 0);
    wait_until(|| engine.stats().running == 0 && engine.stats().kv_pages_used == 0);
}
