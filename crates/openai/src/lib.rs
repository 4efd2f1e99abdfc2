//! OpenAI's wire format, internal to pellucid.
