//! The sampler, through its public interface.

mod custom;
mod draws;
mod examples;
mod json;
mod loops;
mod naive;
mod properties;
mod record;
mod recorded;
mod settings;
mod stages;
mod support;
