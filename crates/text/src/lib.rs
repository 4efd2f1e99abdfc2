//! Tokenizers, chat templates and reading replies, internal to pellucid.
