//! Who may call: the API key, and the checks that keep other sites' pages away from a local server.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use pellucid_problem::Problem;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::app::App;
use crate::error::{ApiError, ApiResult};
use crate::{Config, ServeError, log};

/// The operator's choices, ready to check a request against.
pub(crate) struct Access {
    /// Digests are compared, so that not even the key's length shows in the time taken.
    key_digest: Option<[u8; 32]>,
    /// In lower case and without a trailing slash, as browsers send them.
    origins: Vec<String>,
    any_origin: bool,
    /// The names that a server on loopback answers to beside `localhost`. Elsewhere it answers to all.
    hosts: Option<Vec<String>>,
    /// How the operator writes the option that lists origins.
    allow_origin: String,
}

impl Access {
    pub fn new(config: &Config, on_loopback: bool) -> Result<Self, ServeError> {
        let usable = |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        if config.api_key.as_ref().is_some_and(|key| !usable(key)) {
            let problem =
                Problem::new("the API key is empty, or has a space or a character that is not ASCII");
            return Err(ServeError::Config(problem.remedy("check `api_key`").about("api_key")));
        }
        let (mut origins, mut hosts) = (Vec::new(), vec![config.host.to_ascii_lowercase()]);
        for given in config.allow_origins.iter().filter(|origin| *origin != "*") {
            let origin = given.trim_end_matches('/').to_ascii_lowercase();
            let host = authority_of(&origin).and_then(host_of).ok_or_else(|| {
                let problem =
                    Problem::new(format!("`allow_origin` {given:?} is not an origin")).about("allow_origin");
                ServeError::Config(problem.remedy("give a scheme and a host, as in https://example.com"))
            })?;
            hosts.push(host);
            origins.push(origin);
        }
        Ok(Self {
            key_digest: config.api_key.as_ref().map(|key| Sha256::digest(key).into()),
            origins,
            any_origin: config.allow_origins.iter().any(|origin| origin == "*"),
            hosts: on_loopback.then_some(hosts),
            allow_origin: (config.spell)("allow_origin"),
        })
    }

    /// The headers that let the allowed origins read responses.
    pub fn cors(self: &Arc<Self>) -> CorsLayer {
        let access = Arc::clone(self);
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| access.lists(&text(origin))))
            .allow_methods([Method::GET, Method::POST])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([log::REQUEST_ID, header::RETRY_AFTER])
    }

    fn lists(&self, origin: &str) -> bool {
        self.any_origin || self.origins.iter().any(|listed| listed == origin)
    }

    /// A page on another site can reach loopback in two ways: openly, which `Origin` shows, or by pointing
    /// its own name at 127.0.0.1, which `Host` shows.
    fn check_site(&self, headers: &HeaderMap) -> ApiResult<()> {
        let allow_origin = &self.allow_origin;
        let host = headers.get(header::HOST).map(text);
        if let (Some(names), Some(host)) = (&self.hosts, &host)
            && !host_of(host).is_some_and(|name| is_loopback(&name) || names.contains(&name))
        {
            let message = format!(
                "this server is on loopback, and does not answer to the host {host:?}\n  \
                 call it as localhost, or start it with {allow_origin} https://THAT-HOST"
            );
            return Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_host", message));
        }
        let own = |origin: &str| host.is_some() && authority_of(origin) == host.as_deref();
        match headers.get(header::ORIGIN).map(text) {
            Some(origin) if !own(&origin) && !self.lists(&origin) => {
                let message = format!(
                    "pages from {origin:?} may not call this server\n  allow them with {allow_origin}"
                );
                Err(ApiError::new(StatusCode::FORBIDDEN, "foreign_origin", message))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) async fn check_site(State(access): State<Arc<Access>>, request: Request) -> ApiResult<Request> {
    access.check_site(request.headers())?;
    Ok(request)
}

pub(crate) async fn require_key(State(access): State<Arc<Access>>, request: Request) -> ApiResult<Request> {
    let Some(expected) = &access.key_digest else { return Ok(request) };
    let headers = request.headers();
    let credentials =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
    // Some of Anthropic's clients send both, with a placeholder in one.
    let keys = [bearer, headers.get("x-api-key").and_then(|key| key.to_str().ok())];
    if keys.iter().flatten().any(|key| Sha256::digest(key.trim())[..].ct_eq(expected).into()) {
        return Ok(request);
    }
    let message = match keys {
        [None, None] => {
            "this server needs an API key\n  send it as `Authorization: Bearer KEY` or `x-api-key: KEY`"
        }
        _ => "the API key is wrong",
    };
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message))
}

/// Keeps the operator's bans unlisted.
///
/// Whatever shows the tokens that were not chosen would show what was banned. The engine refuses the
/// request fields that do; whole routes that do are refused here.
pub(crate) async fn refuse_inspection(State(app): State<Arc<App>>, request: Request) -> ApiResult<Request> {
    if !app.models.bans.is_empty() {
        let option = (app.config.spell)("ban_file");
        let message =
            format!("the explorer and /v1/inspect are off on this server, which was started with {option}");
        return Err(ApiError::new(StatusCode::FORBIDDEN, "inspection_off", message));
    }
    Ok(request)
}

fn text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase()
}

fn authority_of(origin: &str) -> Option<&str> {
    origin.split_once("://").map(|(_, authority)| authority)
}

fn host_of(authority: &str) -> Option<String> {
    let parsed: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    Some(parsed.host().trim_matches(['[', ']']).to_owned())
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(on_loopback: bool, host: &'static str, origin: Option<&'static str>) -> bool {
        let config = Config { allow_origins: vec!["https://App.example/".to_owned()], ..Config::default() };
        let headers = [(header::HOST, Some(host)), (header::ORIGIN, origin)].into_iter();
        let headers = headers.filter_map(|(name, value)| Some((name, HeaderValue::from_static(value?))));
        Access::new(&config, on_loopback).unwrap().check_site(&headers.collect()).is_ok()
    }

    #[test]
    fn on_loopback_only_its_own_names_are_answered() {
        for host in ["localhost:8080", "LOCALHOST", "127.0.0.1:1", "[::1]:8080", "app.example"] {
            assert!(admits(true, host, None), "{host}");
        }
        for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example", "a@localhost", ""]
        {
            assert!(!admits(true, host, None), "{host}");
        }
        assert!(admits(false, "other.example", None));
    }

    #[test]
    fn only_its_own_and_listed_origins_may_call_wherever_it_listens() {
        for on_loopback in [true, false] {
            let admits = |origin| admits(on_loopback, "localhost:8080", Some(origin));
            assert!(admits("http://localhost:8080") && admits("https://app.example"));
            assert!(!admits("http://localhost:3000") && !admits("http://app.example") && !admits("null"));
        }
    }

    #[test]
    fn an_empty_key_or_a_bare_host_for_an_origin_stops_the_start() {
        let keyless = Config { api_key: Some(String::new()), ..Config::default() };
        let schemeless = Config { allow_origins: vec!["example.com".to_owned()], ..Config::default() };
        assert!(Access::new(&keyless, true).is_err() && Access::new(&schemeless, true).is_err());
    }
}
