//! Judges documents by the schema as the user wrote it, with a library that shares no code with the grammar.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, PatternSyntax, ValidationError};
use pellucid_problem::excerpt;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{for_each_subschema, pattern};
use crate::{Error, limits, stack};

/// Steps of backtracking for one string, under a pattern that has a lookaround.
const MOST_BACKTRACKING: usize = 100_000;
/// Generous stack for one subschema that applies to a value.
const FRAME_BYTES: usize = 2048;

#[derive(Clone)]
pub(crate) struct Validator {
    inner: Arc<jsonschema::Validator>,
    /// The longest chain of subschemas that apply to one value, or a bound on it.
    pub(super) longest_chain: usize,
}

/// The value of an invalid document that ends first among those at fault.
#[derive(Clone)]
pub(crate) struct Fault {
    pub bytes: Range<usize>,
    /// How many things are wrong with it.
    pub errors: usize,
}

impl Validator {
    pub(super) fn new(source: &Value) -> Result<Self, Error> {
        let inner = build(source).map_err(|error| {
            let (place, reason) = (error.instance_path(), excerpt(&error.to_string(), 300));
            Error::refusal(
                format!("the schema is not valid at `#{place}`: {reason}"),
                "correct it, or take it out",
            )
        })?;
        let mut subschemas = 0;
        for_each_subschema(&mut source.clone(), &mut |_| subschemas += 1);
        Ok(Self { inner: Arc::new(inner), longest_chain: subschemas.min(limits::SCHEMA_BRANCHES) })
    }

    /// Checks a finished document.
    pub fn validate(&self, text: &[u8]) -> Result<(), Error> {
        let document = serde_json::from_slice(text);
        let document =
            document.map_err(|error| Error::Failed(format!("a generated document is not JSON: {error}")))?;
        stack::with_room(self.stack_for(&document), || {
            self.inner.validate(&document).map_err(|error| {
                let (place, reason) = (error.instance_path(), excerpt(&error.to_string(), 300));
                Error::Failed(format!("a generated document breaks the schema at `#{place}`: {reason}"))
            })
        })
    }

    /// `None` if the document is valid.
    pub fn fault(&self, text: &[u8]) -> Option<Fault> {
        let whole = Fault { bytes: 0..text.len(), errors: usize::MAX };
        let Ok(document) = serde_json::from_slice(text) else { return Some(whole) };
        let places = stack::with_room(self.stack_for(&document), || {
            let mut places = Vec::new();
            if !self.inner.is_valid(&document) {
                self.inner.iter_errors(&document).for_each(|error| blame(&error, &mut places));
                return Ok(Some(places));
            }
            Ok(None)
        });
        let places = places.unwrap_or(Some(Vec::new()))?;
        let spans: Vec<_> = places.iter().filter_map(|place| span(text, place)).collect();
        let Some(first) = spans.iter().min_by_key(|span| span.end) else { return Some(whole) };
        Some(Fault { bytes: first.clone(), errors: spans.iter().filter(|span| *span == first).count() })
    }

    fn stack_for(&self, document: &Value) -> usize {
        fn depth(value: &Value) -> usize {
            let members = value.as_object().into_iter().flat_map(|members| members.values());
            1 + members.chain(value.as_array().into_iter().flatten()).map(depth).max().unwrap_or(0)
        }
        depth(document) * self.longest_chain * FRAME_BYTES
    }
}

/// The error points into the schema.
pub(super) fn build(source: &Value) -> Result<jsonschema::Validator, ValidationError<'static>> {
    let build = |source: &Value, syntax| {
        let patterns = PatternOptions::fancy_regex().syntax(syntax).backtrack_limit(MOST_BACKTRACKING);
        // The grammar enforces formats. Validators disagree about them, and the drafts let them be ignored.
        jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .with_pattern_options(patterns)
            .build(source)
    };
    let mut source = source.clone();
    for_each_subschema(&mut source, &mut |schema| {
        schema.retain(|keyword, value| {
            !(value.is_string() && ["contentEncoding", "contentMediaType"].contains(&keyword.as_str()))
        });
    });
    build(&source, PatternSyntax::Ecma262).or_else(|_| {
        // The library is stricter about a pattern's syntax than JavaScript is.
        let respell = |source: String| pattern::respell(&source).unwrap_or(source);
        for_each_subschema(&mut source, &mut |schema| {
            if let Some(Value::String(pattern)) = schema.get_mut("pattern") {
                *pattern = respell(std::mem::take(pattern));
            }
            if let Some(Value::Object(by_pattern)) = schema.get_mut("patternProperties") {
                // The suffix keeps apart two patterns that are respelled alike.
                let patterns = std::mem::take(by_pattern).into_iter().enumerate();
                by_pattern.extend(
                    patterns.map(|(at, (key, value))| (format!("{}(?:{at}){{0}}", respell(key)), value)),
                );
            }
        });
        build(&source, PatternSyntax::Engine)
    })
}

/// Adds the pointers of the values that have to change.
fn blame(error: &ValidationError, places: &mut Vec<String>) {
    let place = error.instance_path();
    match error.kind() {
        ValidationErrorKind::UniqueItems => {
            let items = error.instance().as_array().map_or(&[][..], Vec::as_slice);
            let repeats = |&at: &usize| {
                items[..at].iter().any(|earlier| jsonschema::json::cmp::equal(earlier, &items[at]))
            };
            places.push(format!("{place}/{}", (0..items.len()).find(repeats).unwrap_or(0)));
        }
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            // The grammar enforces these, so a branch that fails on one is not the branch that is being written.
            let is_other_branch = |error: &ValidationError| {
                ["type", "const", "enum", "required", "additionalProperties"]
                    .contains(&error.kind().keyword())
            };
            let mut likely = context.iter().filter(|errors| !errors.iter().any(is_other_branch));
            match (likely.next(), likely.next()) {
                (Some(errors), None) => errors.iter().for_each(|error| blame(error, places)),
                _ => places.push(place.to_string()),
            }
        }
        _ => places.push(place.to_string()),
    }
}

/// Where the value at a JSON Pointer is written.
fn span(text: &[u8], pointer: &str) -> Option<Range<usize>> {
    let mut value: &RawValue = serde_json::from_slice(text).ok()?;
    for segment in pointer.split('/').skip(1) {
        value = if value.get().starts_with('[') {
            *serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(segment.parse::<usize>().ok()?)?
        } else {
            let name = segment.replace("~1", "/").replace("~0", "~");
            *serde_json::from_str::<HashMap<String, &RawValue>>(value.get()).ok()?.get(&name)?
        };
    }
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    Some(start..start + value.get().len())
}
