//! Restates bounds on numbers in the forms that llguidance turns into a correct regex.

use serde_json::{Value, json};

use super::also;
use crate::schema::Keywords;

/// Past this, doubles skip integers. llguidance reads every number in a schema as a double.
const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn restate_bounds(schema: &mut Keywords) {
    make_bounds_inclusive(schema);
    clamp_huge_bounds(schema);
    admit_shortened_bounds(schema);
}

/// A huge bound may have been rounded outwards, and llguidance needs its whole part to fit in 64 bits.
/// Generated schemas often give the range of a `long` or a `double`.
fn clamp_huge_bounds(schema: &mut Keywords) {
    for (keyword, outwards) in [("minimum", -1.0), ("maximum", 1.0)] {
        let size = schema.get(keyword).and_then(Value::as_f64).map(|bound| bound * outwards);
        if let Some(size) = size.filter(|&size| size > LARGEST_EXACT) {
            schema.insert(keyword.into(), json!(size.min(i64::MAX as f64).next_down() * outwards));
        }
    }
}

/// Moves each exclusive bound inwards to an inclusive one. llguidance lets some exclusive bounds through,
/// and 0.99999999999999999 is below 1 only until it is read as a double.
fn make_bounds_inclusive(schema: &mut Keywords) {
    /// Next to zero the neighbouring double would take 324 digits to write.
    const SMALLEST_STEP: f64 = 1e-15;
    for (exclusive, inclusive, inwards) in
        [("exclusiveMinimum", "minimum", 1.0), ("exclusiveMaximum", "maximum", -1.0)]
    {
        // Multiplying by `inwards` makes an upper bound into a lower one, and back.
        let as_lower = |keyword| schema.get(keyword).and_then(Value::as_f64).map(|bound| bound * inwards);
        let given = as_lower(inclusive);
        let excluded = if schema.get(exclusive) == Some(&json!(true)) { given } else { as_lower(exclusive) };
        if let Some(excluded) = excluded {
            let nearest = if excluded == 0.0 { SMALLEST_STEP } else { excluded.next_up() };
            schema.shift_remove(exclusive);
            schema
                .insert(inclusive.into(), json!(given.map_or(nearest, |given| given.max(nearest)) * inwards));
        }
    }
}

/// llguidance wants all of a bound's digits once a number has begun with them, so under a maximum of 0.55 it
/// would refuse 0.5. This offers such numbers beside the range.
fn admit_shortened_bounds(schema: &mut Keywords) {
    let bounds = ["minimum", "maximum"];
    let [low, high] = bounds.map(|keyword| schema.get(keyword).and_then(Value::as_f64));
    let is_inside =
        |&number: &f64| low.is_none_or(|low| low <= number) && high.is_none_or(|high| number <= high);
    let mut shortened = Vec::new();
    for digits in [low, high].into_iter().flatten().map(|bound| bound.to_string()) {
        let ends = digits.find('.').map_or(0..0, |point| point + 2..digits.len());
        shortened.extend(ends.filter_map(|end| digits[..end].parse::<f64>().ok()).filter(is_inside));
    }
    if !shortened.is_empty() && schema.get("type").is_none_or(|kind| kind != "integer") {
        let range: Keywords =
            bounds.iter().filter_map(|keyword| schema.shift_remove_entry(*keyword)).collect();
        also(schema, json!({"anyOf": [range, {"enum": shortened}]}));
    }
}
