//! Which failures are worth another try, and how long to wait first.

use std::io;
use std::time::Duration;

use ureq::Body;
use ureq::http::Response;

use super::client::header;
use crate::Error;

/// The waits before each further try, where the hub asks for none.
pub(super) const PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];
/// The hub counts requests over five minutes, so it has no reason to ask for more patience.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Why one try failed.
pub(super) enum Failure {
    /// The same request may work later: after `wait`, if the hub named a time.
    Passing {
        error: Error,
        wait: Option<Duration>,
    },
    Final(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(super) fn is_busy(response: &Response<Body>) -> bool {
    matches!(response.status().as_u16(), 429 | 500 | 502..=504)
}

/// Whether a connection was made and then lost. Having no network at all is not worth waiting for.
pub(super) fn is_dropped(cause: &ureq::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(cause, ureq::Error::Io(cause)
        if matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof))
}

/// The wait in `Retry-After: 5`, or in the hub's own `RateLimit: "api";r=0;t=5` once no request remains.
pub(super) fn wait_asked(response: &Response<Body>) -> Option<Duration> {
    let until_reset = || {
        let parts = || header(response, "ratelimit").unwrap_or_default().split(';').map(str::trim);
        parts().find_map(|part| part.strip_prefix("t=")).filter(|_| parts().any(|part| part == "r=0"))
    };
    header(response, "retry-after").or_else(until_reset)?.trim().parse().ok().map(Duration::from_secs)
}
