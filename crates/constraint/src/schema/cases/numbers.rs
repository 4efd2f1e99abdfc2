//! What a case says of a number.

use serde_json::Number;

use super::{Case, Solver, Term};
use crate::schema::rules::NumberRule;

#[derive(Clone, PartialEq)]
pub(crate) struct Numbers<'a> {
    /// Inclusive, and infinite where there is no bound.
    pub range: (f64, f64),
    pub is_integer: Option<bool>,
    /// Each as its digits and its decimal places, with whether the number is a multiple of it or is not.
    pub steps: Vec<((u32, u32), bool)>,
    /// If there is such a list, it holds only numbers that pass the rest.
    pub only: Option<Vec<&'a Number>>,
    pub except: Vec<f64>,
}

impl Default for Numbers<'_> {
    fn default() -> Self {
        let range = (f64::NEG_INFINITY, f64::INFINITY);
        Self { range, is_integer: None, steps: Vec::new(), only: None, except: Vec::new() }
    }
}

impl Numbers<'_> {
    /// False only if it is known that none fits. This also thins out a list of numbers.
    pub(super) fn has_number(&mut self) -> bool {
        if let Some(mut only) = self.only.take() {
            only.retain(|number| self.fits(value(number)));
            return !self.only.insert(only).is_empty();
        }
        let (low, high) = self.range;
        let contradicts = |&(step, is_multiple): &(_, bool)| self.steps.contains(&(step, !is_multiple));
        match self.is_integer {
            _ if low == high => self.fits(low),
            _ if self.steps.iter().any(contradicts) => false,
            Some(true) => low.ceil() <= high.floor(),
            _ => low <= high,
        }
    }

    fn fits(&self, number: f64) -> bool {
        let passes = |&((digits, scale), wanted): &((u32, u32), bool)| {
            let scaled = decimal(number)
                .and_then(|(own, own_scale)| own.checked_mul(10_u64.pow(scale.checked_sub(own_scale)?)));
            scaled.is_some_and(|scaled| scaled.is_multiple_of(digits.into())) == wanted
        };
        (self.range.0..=self.range.1).contains(&number)
            && self.is_integer.is_none_or(|is_integer| is_integer == (number.fract() == 0.0))
            && self.steps.iter().all(passes)
            && !self.except.contains(&number)
    }
}

impl<'a> Solver<'a> {
    pub(super) fn apply_to_number(
        &mut self,
        mut case: Case<'a>,
        rule: &NumberRule<'a>,
        term: Term,
    ) -> Vec<Case<'a>> {
        let numbers = &mut case.numbers;
        let listed = numbers.only.as_ref().map_or(0, Vec::len) + numbers.except.len();
        match (rule, term.negated) {
            (NumberRule::Among(values), negated) => {
                self.spend((1 + listed) * values.len() / 16);
                let is_among = |number: &Number| values.iter().any(|other| value(other) == value(number));
                match &mut numbers.only {
                    Some(only) => only.retain(|number| is_among(number) != negated),
                    None if negated => numbers.except.extend(values.iter().map(|number| value(number))),
                    None => numbers.only = Some(values.clone()),
                }
            }
            (NumberRule::Integer, negated) => {
                if numbers.is_integer.replace(!negated) == Some(negated) {
                    return Vec::new();
                }
            }
            (&NumberRule::Minimum(low), false) => numbers.range.0 = numbers.range.0.max(low),
            (&NumberRule::Minimum(low), true) => numbers.range.1 = numbers.range.1.min(low.next_down()),
            (&NumberRule::Maximum(high), false) => numbers.range.1 = numbers.range.1.min(high),
            (&NumberRule::Maximum(high), true) => numbers.range.0 = numbers.range.0.max(high.next_up()),
            // The lexer keeps the remainder in 32 bits.
            (&NumberRule::MultipleOf(step), negated) => match decimal(step) {
                Some((digits @ 1..=100_000_000, scale @ ..=8)) => {
                    numbers.steps.push(((digits as u32, scale), !negated))
                }
                _ => return case.left_to_validator(),
            },
        }
        self.if_possible(case)
    }
}

/// A number's size as `digits / 10^scale`, if its digits fit.
fn decimal(number: f64) -> Option<(u64, u32)> {
    let text = number.abs().to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    Some((format!("{whole}{fraction}").parse().ok()?, fraction.len() as u32))
}

fn value(number: &Number) -> f64 {
    number.as_f64().unwrap_or_default()
}
