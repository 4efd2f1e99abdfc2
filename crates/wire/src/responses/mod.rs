//! OpenAI's Responses API.

mod answer;
mod id;
mod memory;
mod request;

pub use answer::ResponsesAnswer;
pub use memory::Memory;
