//! The HTTP server and the explorer. This crate is internal to `pellucid`.
//!
//! It is the only async code in the project, and it stays thin: the engine batches, queues and preempts on
//! its own thread, and `pellucid-wire` spells the answers. What is left is done here.
//!
//! - **A request owns its work.** The engine's handles live in the handler's future or in the response's
//!   body, so a client that hangs up drops them, and nothing has to notice.
//! - **Nobody waits for a client.** Events go into an unbounded channel, which a reply's own limits bound.
//!   A client that stops reading loses its connection after [`Config::idle_timeout`].
//! - **The runtime only moves bytes.** Parsing, templates, grammars and inspection run on blocking threads.
//! - **One table of routes** gives the router, who may call what, and `/openapi.json`.

mod access;
mod app;
mod body;
mod config;
mod connection;
mod error;
mod generation;
mod listen;
mod log;
mod metrics;
mod models;
mod openapi;
mod recording;
mod routes;
mod spool;
mod sse;
mod surrogates;

pub use config::Config;
pub use error::ServeError;
pub use listen::serve;
pub use models::Models;
