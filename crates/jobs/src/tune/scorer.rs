//! How right an output is.

use std::str::FromStr;
use std::sync::LazyLock;

use pellucid_engine::{Error, Result};
use pellucid_problem::excerpt;
use regex::Regex;
use serde_json::Value;

use crate::batch::pointer_to;
use crate::error::invalid;
use crate::job::as_text;

/// A rule that compares an output with an expected value.
#[derive(Clone, Debug, PartialEq)]
pub enum Scorer {
    /// Equal once trimmed, with case ignored.
    Exact,
    /// The expected text is somewhere in the output, with case ignored.
    Contains,
    /// The expected value is a regular expression that matches somewhere in the output.
    Regex,
    /// The output's last number is near enough to the expected one.
    Number(Tolerance),
    /// The share of the expected object's fields that the output has right.
    Json(Tolerance),
    /// A shell command that reads JSON Lines, and prints a score for each.
    Command(String),
}

/// How far a number may be from the expected one: `0.01`, or `2%` of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    amount: f64,
    is_relative: bool,
}

/// An output's score, from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Score {
    pub value: f64,
    /// Whether each field is right, by JSON Pointer. Only the `json` scorer has them.
    pub fields: Vec<(String, bool)>,
}

impl FromStr for Scorer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, argument) =
            text.split_once(':').map_or((text, None), |(name, argument)| (name, Some(argument)));
        let tolerance = || argument.map_or(Ok(Tolerance::default()), str::parse);
        match (name, argument) {
            ("exact", None) => Ok(Self::Exact),
            ("contains", None) => Ok(Self::Contains),
            ("regex", None) => Ok(Self::Regex),
            ("number", _) => tolerance().map(Self::Number),
            ("json", _) => tolerance().map(Self::Json),
            ("command", Some(program)) if !program.trim().is_empty() => Ok(Self::Command(program.to_owned())),
            _ => Err(invalid(
                "a scorer is exact, contains, regex, number[:TOLERANCE], json[:TOLERANCE] or command:PROGRAM",
            )),
        }
    }
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (number, is_relative) = text.strip_suffix('%').map_or((text, false), |number| (number, true));
        let amount = number.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
        let amount =
            amount.ok_or_else(|| invalid("a tolerance is a number such as 0.01, or a share such as 2%"))?;
        Ok(Self { amount, is_relative })
    }
}

impl Tolerance {
    fn allows(self, found: f64, expected: f64) -> bool {
        let allowed = if self.is_relative { self.amount / 100.0 * expected.abs() } else { self.amount };
        // 0.3 is within 0.1 of 0.2, though not in binary.
        let rounding = if allowed > 0.0 { 4.0 * f64::EPSILON * expected.abs().max(found.abs()) } else { 0.0 };
        (found - expected).abs() <= allowed + rounding
    }
}

impl Scorer {
    /// The values that a row accepts, in the form that [`score`](Self::score) takes.
    pub(super) fn accepted(&self, expected: Value) -> Result<Vec<Value>> {
        // A cell holds a list or an object as text.
        let in_cell = |text: &str| serde_json::from_str::<Value>(text).ok();
        let expected = match (self, expected.as_str().and_then(in_cell)) {
            (Self::Regex, Some(Value::Array(items))) if items.iter().all(Value::is_string) => items.into(),
            (Self::Regex, _) => expected,
            (_, Some(parsed @ (Value::Array(_) | Value::Object(_)))) => parsed,
            _ => expected,
        };
        let accepted = if let Value::Array(items) = expected { items } else { vec![expected] };
        if accepted.is_empty() {
            return Err(invalid("the list of expected values is empty"));
        }
        accepted.iter().try_for_each(|value| self.check(value))?;
        Ok(accepted)
    }

    fn check(&self, expected: &Value) -> Result<()> {
        let problem = match self {
            Self::Contains | Self::Regex if as_text(expected).trim().is_empty() => {
                "is empty, so every output would match".to_owned()
            }
            Self::Regex => match Regex::new(&as_text(expected)) {
                Err(error) => format!("is not a regular expression: {error}"),
                Ok(_) => return Ok(()),
            },
            Self::Number(_) if number(expected).is_none() => "is not a number such as 1234.5".to_owned(),
            Self::Json(_) if expected.as_object().is_none_or(|fields| fields.is_empty()) => {
                "is not a JSON object with fields".to_owned()
            }
            _ => return Ok(()),
        };
        Err(invalid(format!("the expected value {} {problem}", excerpt(&expected.to_string(), 60))))
    }

    /// The best score against any accepted value. A command scores all outputs at once, elsewhere.
    pub(super) fn score(&self, output: &Value, accepted: &[Value]) -> Score {
        let text = as_text(output);
        let whole = |is_right: bool| Score { value: is_right.into(), fields: Vec::new() };
        let against = |expected: &Value| match self {
            Self::Exact if expected.is_object() || expected.is_array() => {
                whole(same(&as_json(output), expected, Tolerance::default()))
            }
            Self::Exact => whole(folded(&text) == folded(&as_text(expected))),
            Self::Contains => whole(folded(&text).contains(&folded(&as_text(expected)))),
            Self::Regex => whole(Regex::new(&as_text(expected)).is_ok_and(|regex| regex.is_match(&text))),
            Self::Number(tolerance) => whole(
                last_number(&text)
                    .zip(number(expected))
                    .is_some_and(|(found, expected)| tolerance.allows(found, expected)),
            ),
            Self::Json(tolerance) => {
                let mut fields = Vec::new();
                compare_fields(Some(&as_json(output)), expected, String::new(), *tolerance, &mut fields);
                Score {
                    value: fields.iter().filter(|(_, is_right)| *is_right).count() as f64
                        / fields.len() as f64,
                    fields,
                }
            }
            Self::Command(_) => Score::default(),
        };
        accepted.iter().map(against).max_by(|a, b| a.value.total_cmp(&b.value)).unwrap_or_default()
    }
}

fn folded(text: &str) -> String {
    text.trim().to_lowercase()
}

/// An output that no constraint parsed may still be JSON.
fn as_json(output: &Value) -> Value {
    output.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| output.clone())
}

/// Objects are compared member by member, at any depth. A member that an object leaves out counts as null.
fn compare_fields(
    found: Option<&Value>,
    expected: &Value,
    pointer: String,
    tolerance: Tolerance,
    into: &mut Vec<(String, bool)>,
) {
    match expected.as_object().filter(|members| !members.is_empty()) {
        Some(members) => {
            for (name, expected) in members {
                let found =
                    found.and_then(Value::as_object).map(|found| found.get(name).unwrap_or(&Value::Null));
                compare_fields(found, expected, pointer_to(&pointer, name), tolerance, into);
            }
        }
        None => into.push((pointer, found.is_some_and(|found| same(found, expected, tolerance)))),
    }
}

/// Equality that allows for a spreadsheet, where 12.5 is the text `12.50` and null is an empty cell.
fn same(found: &Value, expected: &Value, tolerance: Tolerance) -> bool {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(found, expected)| same(found, expected, tolerance))
        }
        (Value::Object(found), Value::Object(expected)) => {
            let has =
                |(name, expected)| found.get(name).is_some_and(|found| same(found, expected, tolerance));
            found.len() == expected.len() && expected.iter().all(has)
        }
        (Value::Null, Value::String(text)) if text.trim().is_empty() => true,
        // A cell with a decimal comma, which is no number as it stands.
        (Value::Number(_), Value::String(text)) if number(expected).is_none() && text.contains(',') => {
            same(found, &text.replace(',', ".").into(), tolerance)
        }
        (Value::Number(_), _) | (_, Value::Number(_)) => number(found)
            .zip(number(expected))
            .is_some_and(|(found, expected)| tolerance.allows(found, expected)),
        _ => folded(&as_text(found)) == folded(&as_text(expected)),
    }
}

/// Commas count only as thousands, in groups of three. A hyphen after a letter or a digit is not a sign.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?:\B-)?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    )
    .expect("it is valid")
});

fn number(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str().map(str::trim) else { return value.as_f64() };
    NUMBER.find(text).filter(|found| found.len() == text.len()).and_then(|_| last_number(text))
}

fn last_number(text: &str) -> Option<f64> {
    NUMBER.find_iter(text).last()?.as_str().replace(',', "").parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn score(scorer: &str, output: Value, expected: Value) -> f64 {
        let scorer: Scorer = scorer.parse().unwrap();
        scorer.score(&output, &scorer.accepted(expected).unwrap()).value
    }

    #[test]
    fn text_scorers_follow_their_rules() {
        for (scorer, output, expected, right) in [
            ("exact", " PARIS\n", json!("Paris"), true),
            ("exact", "Paris.", json!("Paris"), false),
            ("exact", "7", json!("007"), false),
            ("exact", "4", json!(4), true),
            ("exact", "Roma", json!(r#"["Rome", "Roma"]"#), true),
            ("contains", "It is paris.", json!(["Lyon", "Paris"]), true),
            ("regex", "b1", json!("[1]"), true),
            ("regex", "Paris", json!("^paris"), false),
            ("number", "2 + 2 make 1,234.50.", json!("1234.5"), true),
            ("number", "pages 3-5", json!(5), true),
            ("number", "it is -5", json!(5), false),
            ("number", "none", json!(0), false),
            ("number:0.1", "0.3", json!(0.2), true),
            ("number:2%", "103", json!(100), false),
        ] {
            assert_eq!(score(scorer, output.into(), expected), f64::from(right), "{scorer} on {output:?}");
        }
    }

    #[test]
    fn json_is_scored_by_field() {
        let expected = json!({"name": "Ada", "paid": {"amount": "12.50", "when": ""}, "tags": ["a", "b"]});
        let output =
            json!({"name": "ADA", "paid": {"amount": 12.5, "when": null}, "tags": ["b", "a"], "more": 1});
        assert_eq!(score("json", output, expected.clone()), 0.75);
        assert_eq!(score("json", "not JSON".into(), expected), 0.0);
    }

    #[test]
    fn an_expected_value_that_cannot_be_scored_is_refused() {
        for (scorer, expected) in
            [("number", "1,5"), ("regex", "("), ("contains", " "), ("json", "x"), ("exact", "[]")]
        {
            assert!(scorer.parse::<Scorer>().unwrap().accepted(expected.into()).is_err(), "{scorer}");
        }
    }
}
