//! Schemas, grammars and bans, internal to pellucid.
