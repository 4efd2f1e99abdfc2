//! Limits on size, nesting and work. Work is counted in steps, never in time, so that a request passes or
//! fails alike on every machine.

/// Bytes of one schema, set of tools, grammar, regex or list of choices.
pub const CONSTRAINT_BYTES: usize = 1 << 20;
/// Bytes of the text given to `quote_from`.
pub const QUOTED_BYTES: usize = 64 << 10;
/// Unicode classes, such as `\p{L}`, in one constraint. Each takes about a millisecond to compile.
pub const UNICODE_CLASSES: usize = 500;
/// Escapes such as `\w` and `\d` in the different patterns of one schema. Each holds a table of Unicode.
pub const PATTERN_SHORTHANDS: usize = 5000;
/// Different targets of `$ref` in a schema.
pub const SCHEMA_REFERENCES: usize = 5000;
/// Levels of objects and arrays in a schema.
pub const SCHEMA_DEPTH: usize = 100;
/// Subschemas that apply to one value, with `$ref`, `allOf`, `anyOf` and `oneOf` written out.
pub const SCHEMA_BRANCHES: usize = 10_000;
/// Properties of one object in a schema.
pub const SCHEMA_PROPERTIES: usize = 1000;
/// Levels of parentheses and repetition in a GBNF rule.
pub const GRAMMAR_DEPTH: usize = 24;
/// The largest count in a GBNF repetition such as `x{2,5}`.
pub const GRAMMAR_REPEATS: u32 = 10_000;
/// Levels of objects and arrays in a reply.
pub const DOCUMENT_DEPTH: u8 = 64;
/// Bytes of the shortest document that a schema allows.
pub const ENDING_BYTES: usize = 16 << 10;

/// Strings in one ban list.
pub const BAN_STRINGS: usize = 100_000;
/// Bytes of all the strings in one ban list.
pub const BAN_LIST_BYTES: usize = 2 << 20;
/// Bytes of one banned string, of one banned regex, and of that regex's longest match.
pub const BAN_BYTES: usize = 1024;
/// Regexes in one ban list.
pub const BAN_REGEXES: usize = 256;
/// Bytes of the automaton for all the regexes in one ban list.
pub const BAN_AUTOMATON_BYTES: usize = 8 << 20;
