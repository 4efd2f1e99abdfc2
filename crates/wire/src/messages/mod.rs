//! Anthropic's Messages API.

mod answer;
mod request;

pub use answer::MessagesAnswer;
