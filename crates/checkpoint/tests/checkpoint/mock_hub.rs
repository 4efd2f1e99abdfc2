//! A hub on loopback. Like the real one, it pages its listings and sends weights to a second host.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use pellucid_checkpoint::{Hub, Result, Want, pull, resolve};
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::model_files;

pub const NAME: &str = "acme/tiny";
pub const COMMIT: &str = "1111111111111111111111111111111111111111";
pub const WEIGHTS: &str = "model.safetensors";
const EXPIRED: &str = "Bearer hf_expired";
const PAGE: usize = 4;

#[derive(Clone, Copy)]
pub enum Fault {
    /// Hangs up after this many bytes of the body.
    Cut(usize),
    /// Falls silent after this many bytes of the body.
    Stall(usize),
    /// Never answers.
    Silence,
    /// An error page with this status and `X-Error-Code`.
    Page(u16, &'static str),
    /// A 429 with this header.
    Busy(&'static str),
    /// Hangs up without a word.
    HangUp,
    /// An error page that claims success and gives no length.
    UnsizedPage,
    FlipByte,
    IgnoreRange,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub path: String,
    pub to_cdn: bool,
    pub from: usize,
    pub authorization: Option<String>,
}

#[derive(Default)]
pub struct State {
    pub commit: String,
    pub files: BTreeMap<String, Vec<u8>>,
    /// Listed in place of every LFS checksum.
    pub false_checksum: Option<String>,
    pub requests: Vec<Request>,
    /// The `CONNECT` lines that came, when it is used as a proxy.
    pub tunnels: Vec<String>,
    /// A path's ending, its fault, and how many more times that happens.
    faults: Vec<(&'static str, Fault, usize)>,
    cdn: String,
}

pub struct MockHub {
    pub url: String,
    pub home: TempDir,
    state: Arc<Mutex<State>>,
}

impl MockHub {
    pub fn tiny_chat() -> Self {
        Self::new(model_files("tiny-chat"))
    }

    pub fn new(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let state = State { commit: COMMIT.into(), files: files.into_iter().collect(), ..State::default() };
        let state = Arc::new(Mutex::new(state));
        state.lock().unwrap().cdn = listen(&state, true);
        Self { url: listen(&state, false), home: TempDir::new().unwrap(), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fail(&self, ending: &'static str, fault: Fault, times: usize) {
        self.state().faults.push((ending, fault, times));
    }

    pub fn heal(&self) {
        self.state().faults.clear();
    }

    pub fn hub(&self) -> Hub {
        Hub::new(&self.url, self.home.path().join("hub"))
    }

    pub fn resolve(&self, name: &str, want: Want) -> Result<PathBuf> {
        resolve(name, want, &self.hub(), |_| {})
    }

    pub fn get(&self) -> Result<PathBuf> {
        self.resolve(NAME, Want::Everything)
    }

    pub fn pull(&self, want: Want) -> Result<PathBuf> {
        pull(NAME, want, &self.hub(), |_| {})
    }

    /// A path in the repository's part of the cache.
    pub fn cached(&self, path: &str) -> PathBuf {
        self.home.path().join("hub/models--acme--tiny").join(path)
    }

    /// What `scan_cache_dir` of Python's `huggingface_hub` demands of each repository.
    #[track_caller]
    pub fn assert_sound_for_python(&self) {
        let snapshots = self.cached("snapshots");
        assert!(snapshots.is_dir() || !self.cached("").exists());
        if let Ok(commit) = std::fs::read_to_string(self.cached("refs/main")) {
            assert!(snapshots.join(commit).is_dir());
        }
        for snapshot in std::fs::read_dir(snapshots).into_iter().flatten() {
            let mut files = std::fs::read_dir(snapshot.unwrap().path()).unwrap();
            assert!(files.all(|file| file.unwrap().path().exists()), "a link is broken");
        }
    }

    pub fn weights_blob(&self) -> PathBuf {
        self.cached("blobs").join(hex(&Sha256::digest(&self.state().files[WEIGHTS])))
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().requests)
    }

    /// The files asked of the hub since the last call, sorted.
    pub fn take_downloads(&self) -> Vec<String> {
        let requests = self.take_requests();
        let files = requests.iter().filter_map(|request| request.path.split_once("/resolve/"));
        let mut files: Vec<String> = files.map(|(_, rest)| rest[41..].into()).collect();
        files.sort();
        files
    }

    /// Where each request for weights began, since the last call.
    pub fn take_offsets(&self) -> Vec<usize> {
        self.take_requests().iter().filter(|request| request.to_cdn).map(|request| request.from).collect()
    }

    #[track_caller]
    pub fn assert_serves_whole_model(&self) {
        let snapshot = self.get().unwrap();
        for (name, bytes) in &self.state().files {
            assert!(std::fs::read(snapshot.join(name)).unwrap() == *bytes, "{name} differs");
        }
    }
}

fn listen(state: &Arc<Mutex<State>>, is_cdn: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), state.clone());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || serve(&stream, &state, is_cdn));
        }
    });
    url
}

fn serve(mut stream: &TcpStream, shared: &Mutex<State>, to_cdn: bool) -> io::Result<()> {
    let head: Vec<String> =
        BufReader::new(stream).lines().map_while(io::Result::ok).take_while(|l| !l.is_empty()).collect();
    let Some(line) = head.first() else { return Ok(()) };
    if line.starts_with("CONNECT") {
        shared.lock().unwrap().tunnels.push(line.clone());
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        return serve(stream, shared, to_cdn);
    }
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
    let request = Request {
        path: line.split(' ').nth(1).unwrap().into(),
        to_cdn,
        from: header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap()),
        authorization: header("authorization: ").map(Into::into),
    };

    let mut state = shared.lock().unwrap();
    state.requests.push(request.clone());
    let (mut status, mut headers, mut body) = match request.authorization.as_deref() {
        Some(EXPIRED) => (401, String::new(), Vec::new()),
        _ => state.answer(&request.path, to_cdn),
    };
    let fault = state
        .faults
        .iter_mut()
        .find(|(ending, _, left)| status != 302 && *left > 0 && request.path.ends_with(ending));
    let fault = fault.map(|(_, fault, left)| {
        *left -= 1;
        *fault
    });
    drop(state);

    let page = b"<html>Something went wrong</html>".to_vec();
    match fault {
        Some(Fault::Page(code, why)) => {
            (status, headers, body) = (code, format!("x-error-code: {why}\r\n"), page)
        }
        Some(Fault::Busy(header)) => (status, headers, body) = (429, format!("{header}\r\n"), page),
        Some(Fault::HangUp) => return Ok(()),
        Some(Fault::UnsizedPage) => {
            return stream.write_all(&[b"HTTP/1.1 200 OK\r\n\r\n", &page[..]].concat());
        }
        Some(Fault::Silence) => return stream.read(&mut [0]).map(drop),
        Some(Fault::FlipByte) => body[1000] ^= 1,
        Some(Fault::IgnoreRange) => {}
        _ if status == 200 && request.from > 0 => {
            headers = format!("content-range: bytes {}-{}/{}\r\n", request.from, body.len() - 1, body.len());
            (status, body) = (206, body.split_off(request.from));
        }
        _ => {}
    }
    let head = format!(
        "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    if let Some(Fault::Cut(len) | Fault::Stall(len)) = fault {
        body.truncate(len);
    }
    stream.write_all(&[head.as_bytes(), &body].concat())?;
    if let Some(Fault::Stall(_)) = fault {
        // Returns when the client hangs up.
        return stream.read(&mut [0]).map(drop);
    }
    Ok(())
}

impl State {
    fn answer(&self, path: &str, is_cdn: bool) -> (u16, String, Vec<u8>) {
        let ok = |headers: String, body: Vec<u8>| (200, headers, body);
        let file = |name: &str| {
            self.files.get(&name.replace("%20", " ")).map(|bytes| ok(String::new(), bytes.clone()))
        };
        let redirect = |to: String| Some((302, format!("location: {to}\r\n"), Vec::new()));
        let answer = if let Some(rest) = path.strip_prefix("/api/models/tiny/") {
            // The model's old name, without an owner.
            redirect(format!("/api/models/{NAME}/{rest}"))
        } else if let Some(rest) = path.strip_prefix("/tiny/") {
            redirect(format!("/{NAME}/{rest}"))
        } else if let Some(name) = path.strip_prefix(if is_cdn { "/" } else { "/api/resolve-cache/" }) {
            file(name)
        } else if let Some(name) = path.strip_prefix(&format!("/{NAME}/resolve/{}/", self.commit)) {
            redirect(if is_lfs(name) {
                format!("{}/{name}", self.cdn)
            } else {
                format!("/api/resolve-cache/{name}")
            })
        } else if let Some(revision) = path.strip_prefix(&format!("/api/models/{NAME}/revision/")) {
            if !["main", "refs%2Fpr%2F1", &self.commit].contains(&revision) {
                return (404, "x-error-code: RevisionNotFound\r\n".into(), Vec::new());
            }
            Some(ok(String::new(), json!({"sha": self.commit}).to_string().into()))
        } else if path.starts_with(&format!("/api/models/{NAME}/tree/{}?recursive=true", self.commit)) {
            let (first_page, start) =
                path.split_once("&cursor=").map_or((path, 0), |(url, at)| (url, at.parse().unwrap()));
            let next = format!("link: <{first_page}&cursor={}>; rel=\"next\"\r\n", start + PAGE);
            let page: Value = self
                .files
                .iter()
                .skip(start)
                .take(PAGE)
                .map(|(name, bytes)| self.entry(name, bytes))
                .collect();
            Some(ok(
                if start + PAGE < self.files.len() { next } else { String::new() },
                page.to_string().into(),
            ))
        } else {
            None
        };
        answer.unwrap_or((401, String::new(), Vec::new()))
    }

    fn entry(&self, name: &str, bytes: &[u8]) -> Value {
        let oid = hex(&Sha1::digest([format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat()));
        let mut entry = json!({"type": "file", "path": name, "size": bytes.len(), "oid": oid});
        if is_lfs(name) {
            entry["lfs"] =
                json!({"oid": self.false_checksum.clone().unwrap_or_else(|| hex(&Sha256::digest(bytes)))});
        }
        entry
    }
}

fn is_lfs(name: &str) -> bool {
    name.ends_with(".safetensors") || name.ends_with(".gguf")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
