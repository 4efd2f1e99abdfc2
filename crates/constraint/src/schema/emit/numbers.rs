//! The spellings of the numbers in a case.

use llguidance::derivre::ExprRef;

use crate::schema::cases::Numbers;
use crate::schema::regexes::Regexes;

const INTEGER: &str = "-?(0|[1-9][0-9]*)";
/// Past this, doubles skip integers, and a bound may have been rounded outwards when it was read.
const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// Next to zero the neighbouring double would take 324 digits to write.
const SMALLEST_STEP: f64 = 1e-15;
/// No number is written with more digits than this has.
const LARGEST: f64 = 1e99;

pub(super) fn language(numbers: &Numbers, regexes: &mut Regexes) -> ExprRef {
    if let Some(only) = &numbers.only {
        let plain = only.iter().map(|number| match number.as_i128() {
            Some(integer) => integer.to_string(),
            None => (number.as_f64().unwrap_or_default() + 0.0).to_string(),
        });
        let as_written = only.iter().filter(|_| numbers.is_integer.is_none()).map(ToString::to_string);
        return regexes.literals(plain.chain(as_written).collect::<Vec<_>>());
    }
    let (low, high) = numbers.range;
    let syntax = match numbers.is_integer {
        Some(true) => INTEGER.to_owned(),
        Some(false) => format!(r"{INTEGER}\.0*[1-9][0-9]*"),
        None if *numbers == Numbers::default() => format!(r"{INTEGER}(\.[0-9]+)?([eE][+-]?[0-9]+)?"),
        None => format!(r"{INTEGER}(\.[0-9]+)?"),
    };
    let mut all = vec![regexes.regex(&syntax)];
    if low.is_finite() {
        all.push(at_least(low, ["", "-"], regexes));
    }
    if high.is_finite() {
        all.push(at_least(-high, ["-", ""], regexes));
    }
    let mut excluded: Vec<ExprRef> = Vec::new();
    for number in &numbers.except {
        let sign = if *number < 0.0 {
            "-"
        } else if *number == 0.0 {
            "-?"
        } else {
            ""
        };
        excluded.push(regexes.regex(&format!("{sign}{}", equal(number.abs()))));
    }
    for &(step, is_multiple) in &numbers.steps {
        if is_multiple { &mut all } else { &mut excluded }.push(multiples(step, regexes));
    }
    // With more digits than a double holds, a number could be read as one that is ruled out.
    if !excluded.is_empty() || numbers.is_integer == Some(false) {
        all.push(regexes.regex(r"-?[0-9]{1,15}|-?[0-9.]{1,16}"));
        let excluded = regexes.or(excluded);
        all.push(regexes.not(excluded));
    }
    regexes.and(all)
}

/// Numbers from `bound` up. With the signs swapped, it is their negations.
fn at_least(bound: f64, [plus, minus]: [&str; 2], regexes: &mut Regexes) -> ExprRef {
    let bound = match bound.abs() {
        size if size > LARGEST_EXACT => bound.max(-LARGEST).next_up(),
        size if size > 0.0 && size < f64::MIN_POSITIVE => {
            if bound > 0.0 {
                SMALLEST_STEP
            } else {
                0.0
            }
        }
        _ => bound,
    };
    if bound > 0.0 {
        let (signed, less) =
            (regexes.regex(&format!("{plus}[0-9].*")), regexes.regex(&format!("{plus}({})", below(bound))));
        let not_less = regexes.not(less);
        return regexes.and([signed, not_less]);
    }
    let size = bound.abs();
    let other_side = if size == 0.0 && minus == "-" {
        String::new()
    } else {
        format!("|{minus}({}|{})", below(size), equal(size))
    };
    regexes.regex(&format!("{plus}[0-9].*{other_side}"))
}

/// The unsigned numbers that are less than `size`, among those that have no needless first zero.
fn below(size: f64) -> String {
    const FRACTION: &str = r"(\.[0-9]+)?";
    let digits = size.to_string();
    let whole = digits.find('.').unwrap_or(digits.len());
    let mut ways =
        vec![if whole > 1 { format!("[0-9]{{1,{}}}{FRACTION}", whole - 1) } else { "[a&&b]".to_owned() }];
    for (at, digit) in digits.bytes().enumerate() {
        let start = regex_syntax::escape(&digits[..at]);
        if digit > b'0' {
            let rest =
                if at < whole { format!("[0-9]{{{}}}{FRACTION}", whole - at - 1) } else { "[0-9]*".into() };
            ways.push(format!("{start}[0-{}]{rest}", char::from(digit - 1)));
        }
        if at >= whole {
            ways.push(start);
        }
    }
    ways.join("|")
}

fn equal(size: f64) -> String {
    let zeros = if size.fract() == 0.0 { r"(\.0+)?" } else { "0*" };
    regex_syntax::escape(&size.to_string()) + zeros
}

/// The lexer's own multiples need every decimal place, as in `1.50`, so those with fewer and more are added.
fn multiples((mut digits, scale): (u32, u32), regexes: &mut Regexes) -> ExprRef {
    let mut ways = Vec::new();
    for places in (0..=scale).rev() {
        let padded = if places == 0 { r"(\.0+)?" } else { "0*" };
        let shape =
            regexes.regex(&if places == 0 { "[0-9]+".into() } else { format!(r"[0-9]+\.[0-9]{{{places}}}") });
        let multiples = regexes.multiples(digits, places);
        let parts = [regexes.regex("-?"), regexes.and([shape, multiples]), regexes.regex(padded)];
        ways.push(regexes.concat(parts));
        for factor in [2, 5] {
            digits /= if digits.is_multiple_of(factor) { factor } else { 1 };
        }
    }
    regexes.or(ways)
}
