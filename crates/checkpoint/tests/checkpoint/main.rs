//! Local files, text decoding, and the hub client against a hub on loopback.

mod folders;
mod gguf;
mod hub_cache;
mod hub_faults;
mod hub_names;
mod hub_remove;
mod mock_hub;
mod support;
