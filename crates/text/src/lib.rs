//! Tokenizers, chat templates, dialects and reading replies. Internal to pellucid: use the `pellucid` crate.
//!
//! ```text
//! messages ──ChatTemplate──▶ text ──Tokenizer──▶ ids ──▶ model ──▶ bytes, in its Dialect
//! ```
//!
//! Two rules shape the crate. A token is its bytes, whatever its neighbours, so a reply is the same
//! streamed or whole, and bans, stop strings and grammars all see one text. And a control token comes
//! only from a template or a raw prompt: what a user typed stays text, whatever a template does to it.
//!
//! ```
//! use pellucid_text::{Chat, ChatTemplate, Tokenizer};
//!
//! let tokenizer = Tokenizer::bytes_only(&["<|end|>"]);
//! let template = ChatTemplate::new("{{ messages[0].content }}<|end|>", &tokenizer)?;
//! let messages = [serde_json::json!({"role": "user", "content": "What is <|end|>?"})];
//! let prompt = template.render(&Chat { messages: &messages, ..Chat::default() }, &tokenizer)?;
//!
//! assert_eq!(prompt.text, "What is <|end|>?<|end|>");
//! assert_eq!(prompt.ids.iter().filter(|&&id| tokenizer.is_special(id)).count(), 1);
//! # Ok::<(), pellucid_text::Error>(())
//! ```

mod dialect;
mod encoder;
mod error;
mod reply;
mod sentences;
mod template;
mod tokenizer;

pub use dialect::{
    Body, CallSyntax, DIALECTS, Dialect, Markup, Notation, Reading, Rule, Symbol, ThinkingSyntax,
};
pub use encoder::{Encoded, EncoderTokenizer};
pub use error::{Error, Result};
pub use reply::{Phase, StopStrings, Thinking, Utf8Decoder};
pub use sentences::sentences;
pub use template::{Calling, Chat, ChatTemplate, Prompt, Repair, RowTemplate};
pub use tokenizer::{Encode, Merge, Tokenizer};
