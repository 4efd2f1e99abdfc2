//! Every constraint that is not JSON becomes a grammar in llguidance's Lark.

mod gbnf;
mod lower;

use pellucid_problem::excerpt;
use serde_json::json;

use crate::parser::Grammar;
use crate::{Error, limits};

pub(crate) fn from_regex(regex: &str) -> Result<Grammar, Error> {
    // Parsed here first, so that a syntax error points into the user's regex and not into our grammar.
    let parsed = regex_syntax::parse(regex)
        .map_err(|error| Error::constraint(format!("the regex cannot be used: {}", syntax_error(&error))))?;
    // Printing it again spells out flags, comments and escapes that Lark's lexer would misread.
    let plain = without_outer_anchors(parsed).to_string();
    Ok(Grammar::Lark(format!("start: /{}/", llguidance::regex_to_lark(&plain, ""))))
}

/// The whole reply has to match, so `^` at the start and `$` at the end say nothing more.
fn without_outer_anchors(regex: regex_syntax::hir::Hir) -> regex_syntax::hir::Hir {
    use regex_syntax::hir::{Hir, HirKind, Look};
    match regex.kind() {
        HirKind::Look(Look::Start | Look::End) => Hir::empty(),
        HirKind::Capture(group) => without_outer_anchors((*group.sub).clone()),
        HirKind::Alternation(options) => {
            Hir::alternation(options.iter().cloned().map(without_outer_anchors).collect())
        }
        HirKind::Concat(parts) => {
            let parts = parts.strip_prefix(&[Hir::look(Look::Start)]).unwrap_or(parts);
            Hir::concat(parts.strip_suffix(&[Hir::look(Look::End)]).unwrap_or(parts).to_vec())
        }
        _ => regex,
    }
}

/// A regex's syntax error on one line.
pub(crate) fn syntax_error(error: &regex_syntax::Error) -> String {
    let (kind, span, pattern) = match error {
        regex_syntax::Error::Parse(error) => (error.kind().to_string(), error.span(), error.pattern()),
        regex_syntax::Error::Translate(error) => (error.kind().to_string(), error.span(), error.pattern()),
        other => return other.to_string(),
    };
    format!("{kind}, at `{}`", excerpt(&pattern[span.start.offset..], 40))
}

pub(crate) fn from_choices(choices: &[String]) -> Result<Grammar, Error> {
    if choices.is_empty() {
        return Err(Error::refusal("the list of choices is empty", "give at least one"));
    }
    let literals: Vec<String> = choices.iter().map(|choice| literal(choice)).collect();
    Ok(Grammar::Lark(format!("start: CHOICE\nCHOICE: {}", literals.join(" | "))))
}

pub(crate) fn from_quoted(text: &str) -> Result<Grammar, Error> {
    if text.is_empty() || text.len() > limits::QUOTED_BYTES {
        return Err(Error::constraint(format!(
            "the text to quote from has {} bytes, but it must have from 1 to {}",
            text.len(),
            limits::QUOTED_BYTES
        )));
    }
    Ok(Grammar::Lark(format!("start: %regex {}", json!({"substring_chars": text}))))
}

pub(crate) fn from_lark_or_gbnf(source: &str) -> Result<Grammar, Error> {
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let first_rule = source.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    let Some(first_rule) = first_rule else {
        return Err(Error::refusal("the grammar has no rules", "write it in Lark or GBNF"));
    };
    if !first_rule.trim_start_matches(gbnf::is_name_char).trim_start().starts_with("::=") {
        return Ok(Grammar::Lark(source));
    }
    let lark = gbnf::parse(&source).and_then(|rules| lower::to_lark(&rules));
    lark.map_err(|reason| Error::constraint(format!("the GBNF grammar cannot be used: {reason}")))
}

/// A Lark string, which is written as in JSON.
fn literal(text: &str) -> String {
    json!(text).to_string().replace('\x7f', "\\u007f")
}
