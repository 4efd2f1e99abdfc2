//! The flags that several commands share. A command flattens the groups that apply to it.

mod edits;
mod job;
mod model;
mod price;
mod prompt;
mod query;
mod request;
mod sources;
mod store;
mod subject;
mod wording;

pub use job::{JobFlags, share};
pub use model::{
    ComputeFlags, DEFAULT_MODEL, ModelFlags, ModelName, SeveralModels, builder, or_default_model,
    require_chat_template,
};
pub use price::PriceFlags;
pub use prompt::{PromptFlags, read_input, warn_of_joined_word, with_system};
pub use query::QueryFlags;
pub use request::{EditsOnly, Offer, RequestFlags, json_of_texts, read_ban_file, read_json};
pub use sources::{AskFlags, EmbedderFlags, IndexModels, search_by};
pub use store::{StoreFlag, recorder};
pub use subject::{CorpusFlags, SubjectFlags};
pub use wording::{as_flag, fields_as_flags, flag_name};

/// Parses a flag's value as a count, with a plainer refusal than the standard library's.
pub fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "it must be a whole number, with no sign, separator or unit")
}
