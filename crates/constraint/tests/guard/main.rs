//! The guard, driven by fake models through the loop that the engine runs.

mod bans;
mod closing;
mod confidence;
mod cost;
mod grammars;
mod harness;
mod keywords;
mod limits;
mod patterns;
mod random_schemas;
mod real_schemas;
mod schemas;
mod strict;
mod tools;
