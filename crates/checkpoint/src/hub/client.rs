//! HTTP requests to the hub, and what their failures mean to a user.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{HeaderValue, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy, ProxyProtocol};

use super::retry::{self, Failure, LONGEST_WAIT, PAUSES};
use super::{Hub, HubName, unavailable};
use crate::{Error, Result};

const MAX_REDIRECTS: usize = 10;

pub(super) struct Client<'a> {
    hub: &'a Hub,
    name: &'a HubName,
    agent: OnceCell<Agent>,
    /// The hub answered 401 to the token, so requests go without it.
    token_refused: Cell<bool>,
}

impl<'a> Client<'a> {
    pub fn new(hub: &'a Hub, name: &'a HubName) -> Self {
        Self { hub, name, agent: OnceCell::new(), token_refused: Cell::new(false) }
    }

    pub fn api_url(&self, route: &str, revision: &str) -> String {
        format!("{}/api/models/{}/{route}/{}", self.hub.endpoint, self.name.repository, escape(revision))
    }

    pub fn file_url(&self, commit: &str, file: &str) -> String {
        let path: Vec<String> = file.split('/').map(escape).collect();
        format!("{}/{}/resolve/{commit}/{}", self.hub.endpoint, self.name.repository, path.join("/"))
    }

    /// A successful response, or an error: the body of a failure is never handed on.
    ///
    /// `file` names what is being fetched, if not the model as a whole. The bytes are asked for from
    /// `offset` on, but a server may send them all.
    pub fn get(&self, url: &str, file: Option<&str>, offset: u64) -> Result<Response<Body>> {
        self.retrying(|| self.try_get(url, file, offset))
    }

    /// Repeats `attempt` for as long as its failures may pass, up to a few times.
    pub fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        let mut pauses = PAUSES.into_iter();
        loop {
            match (attempt(), pauses.next()) {
                (Ok(value), _) => return Ok(value),
                (Err(Failure::Passing { wait: Some(wait), .. }), Some(pause)) if wait > pause => {
                    self.hub.announce_wait(wait);
                    std::thread::sleep(wait);
                }
                (Err(Failure::Passing { .. }), Some(pause)) => std::thread::sleep(pause),
                (Err(Failure::Passing { error, .. } | Failure::Final(error)), _) => return Err(error),
            }
        }
    }

    /// One try of [`Client::get`].
    pub fn try_get(&self, url: &str, file: Option<&str>, offset: u64) -> Result<Response<Body>, Failure> {
        let response = self.follow(url, file, offset)?;
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            416 if offset > 0 => self.try_get(url, file, 0),
            // The hub refuses an expired token even for a public model.
            401 if self.token().is_some() => {
                self.token_refused.set(true);
                self.try_get(url, file, offset)
            }
            _ if retry::is_busy(&response) => match retry::wait_asked(&response) {
                Some(wait) if wait > LONGEST_WAIT => {
                    let problem = format!("the hub asks for a wait of {} s", wait.as_secs());
                    Err(self.failed(file, problem, "run it again after that").into())
                }
                wait => Err(Failure::Passing { error: self.refusal(&response, file), wait }),
            },
            _ => Err(self.refusal(&response, file).into()),
        }
    }

    fn token(&self) -> Option<&str> {
        self.hub.token.as_deref().filter(|_| !self.hub.withholds_token && !self.token_refused.get())
    }

    /// Follows redirects here, so that each hop decides anew whether it gets the token.
    fn follow(&self, url: &str, file: Option<&str>, offset: u64) -> Result<Response<Body>, Failure> {
        let agent = self.agent(file)?;
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = agent.get(&url);
            if let Some(token) = self.token().filter(|_| origin(&url) == origin(&self.hub.endpoint)) {
                request = request.header("authorization", bearer(token)?);
            }
            if offset > 0 {
                request = request.header("range", format!("bytes={offset}-"));
            }
            let response = request.call().map_err(|cause| self.interrupted(file, cause))?;
            match header(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(location) => url = join(&url, location),
                None => return Ok(response),
            }
        }
        Err(self.unsound(file, format!("the hub redirected more than {MAX_REDIRECTS} times")).into())
    }

    fn agent(&self, file: Option<&str>) -> Result<&Agent> {
        let hub = self.hub;
        if hub.offline {
            let problem =
                format!("{} is not on this disk, and HF_HUB_OFFLINE rules out the hub", self.what(file));
            return Err(unavailable(
                problem,
                format!(
                    "check the name or path, unset that variable, or use a model in {}",
                    hub.cache_dir().display()
                ),
            ));
        }
        if let Some(agent) = self.agent.get() {
            return Ok(agent);
        }
        if !hub.endpoint.parse().is_ok_and(|uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
            let problem = format!("HF_ENDPOINT is {:?}", hub.endpoint);
            return Err(unavailable(problem, "set it to a URL that begins with https:// or http://"));
        }
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let timeout = Some(hub.timeout);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(hub.proxy.as_deref().map(|url| proxy(url, &hub.no_proxy)).transpose()?)
            .user_agent(concat!("pellucid/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout);
        Ok(self.agent.get_or_init(|| config.build().new_agent()))
    }

    fn what(&self, file: Option<&str>) -> String {
        let repository = &self.name.repository;
        file.map_or_else(|| repository.clone(), |file| format!("{file} of {repository}"))
    }

    fn refusal(&self, response: &Response<Body>, file: Option<&str>) -> Error {
        let HubName { repository, revision, .. } = self.name;
        let status = response.status();
        match (status.as_u16(), header(response, "x-error-code"), file) {
            (_, Some("GatedRepo"), _) => self.gated(),
            (_, Some("RevisionNotFound"), _) => unavailable(
                format!("{repository} has no revision {revision:?}, or no longer the cached commit"),
                "name a branch, a tag or a commit that it has; `pull` moves to the latest commit",
            ),
            // The hub does not tell strangers whether a model is private or absent.
            (401 | 403 | 404, _, None) => unavailable(
                format!(
                    "{repository} is not a folder here, and the hub has no such model for you ({status})"
                ),
                format!("check the name; if the model is private or gated, {}", self.token_advice()),
            ),
            (401 | 403, _, Some(_)) => unavailable(
                format!("the hub refused {} ({status})", self.what(file)),
                format!("if the model is private or gated, {}", self.token_advice()),
            ),
            (429, ..) => {
                let remedy = "wait a few minutes; with HF_TOKEN set the limits are higher";
                self.failed(file, format!("the hub answered {status}"), remedy)
            }
            _ => self.unsound(file, format!("the hub answered {status}")),
        }
    }

    pub fn gated(&self) -> Error {
        let repository = &self.name.repository;
        let remedy =
            format!("accept its terms at {}/{repository}, and {}", self.hub.endpoint, self.token_advice());
        unavailable(format!("{repository} is gated"), remedy)
    }

    fn token_advice(&self) -> &'static str {
        match self.hub.token {
            Some(_) if self.hub.withholds_token => "unset HF_HUB_DISABLE_IMPLICIT_TOKEN to send your token",
            Some(_) if self.token_refused.get() => {
                "log in again with `hf auth login`, or renew HF_TOKEN: the hub refused your token"
            }
            Some(_) => "check that your token (HF_TOKEN, or the saved one) is valid and has access",
            None => "set HF_TOKEN to an access token",
        }
    }

    /// As [`Client::broken`], for a caller that tries again.
    pub fn interrupted(&self, file: Option<&str>, cause: impl Into<ureq::Error>) -> Failure {
        let cause = cause.into();
        match retry::is_dropped(&cause) {
            true => Failure::Passing { error: self.broken(file, cause), wait: None },
            false => Failure::Final(self.broken(file, cause)),
        }
    }

    /// The connection failed or fell silent.
    pub fn broken(&self, file: Option<&str>, cause: impl Into<ureq::Error>) -> Error {
        let Hub { endpoint, timeout, .. } = self.hub;
        let route = if self.hub.proxy.is_some() { " (a proxy is set)" } else { "" };
        let cause = match cause.into() {
            ureq::Error::Timeout(_) => {
                let problem = format!("timed out: {endpoint}{route} sent nothing for {timeout:?}");
                return self.failed(
                    file,
                    problem,
                    "run it again to resume, or raise HF_HUB_DOWNLOAD_TIMEOUT",
                );
            }
            ureq::Error::Io(cause) => cause.to_string(),
            cause => cause.to_string(),
        };
        let problem = format!("the connection to {endpoint}{route} failed: {cause}");
        self.failed(file, problem, "check the network and run it again to resume, or name a model on disk")
    }

    /// The hub answered, but not with what it should have.
    pub fn unsound(&self, file: Option<&str>, problem: impl Into<String>) -> Error {
        self.failed(file, problem.into(), "try again later, and check HF_ENDPOINT and any proxy")
    }

    fn failed(&self, file: Option<&str>, problem: String, remedy: &str) -> Error {
        Error::Download { what: self.what(file), problem, remedy: remedy.into() }
    }
}

pub(super) fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let value = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| token.is_ascii());
    let mut value = value.ok_or_else(|| {
        unavailable(
            "the hub token has a line break or another stray character",
            "copy it into HF_TOKEN again",
        )
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn proxy(url: &str, exceptions: &str) -> Result<Proxy> {
    // The URL may hold a password, so it stays out of the message.
    let refuse =
        || unavailable("the proxy setting is not an HTTP proxy's URL", "set HTTPS_PROXY to http://HOST:PORT");
    let parsed = Proxy::new(url).map_err(|_| refuse())?;
    if !matches!(parsed.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) {
        return Err(refuse());
    }
    let mut builder = Proxy::builder(parsed.protocol()).host(parsed.host()).port(parsed.port());
    if let Some(username) = parsed.username() {
        builder = builder.username(username).password(parsed.password().unwrap_or_default());
    }
    for host in exceptions.split(',').map(str::trim).filter(|host| !host.is_empty()) {
        // For curl and Python, a domain covers its subdomains.
        builder = builder.no_proxy(host).no_proxy(&format!(".{host}"));
    }
    builder.build().map_err(|_| refuse())
}

/// The scheme, host and port with which a URL begins.
fn origin(url: &str) -> &str {
    let host = url.find("://").map_or(0, |at| at + 3);
    url[host..].find(['/', '?', '#']).map_or(url, |end| &url[..host + end])
}

/// The URL that `link`, found at `base`, leads to.
pub(super) fn join(base: &str, link: &str) -> String {
    let page = base.split_once('?').map_or(base, |(page, _)| page);
    if link.starts_with("http://") || link.starts_with("https://") {
        link.into()
    } else if link.starts_with("//") {
        format!("{}:{link}", base.split_once(':').map_or("https", |(scheme, _)| scheme))
    } else if link.starts_with('/') {
        format!("{}{link}", origin(base))
    } else if link.starts_with('?') {
        format!("{page}{link}")
    } else {
        format!("{}/{link}", page.rsplit_once('/').map_or(page, |(folder, _)| folder))
    }
}

/// Percent-encodes one segment of a URL's path.
fn escape(segment: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(segment, RESERVED).to_string()
}
