//! Checks on `$ref`, made before any library follows one.

use std::collections::HashMap;

use pellucid_problem::excerpt;
use serde_json::Value;

use super::visit_with_place;
use crate::{Error, limits};

/// Refuses references that leave the schema, that loop without consuming any input, or that multiply into
/// more branches than a validator could try.
pub(super) fn check(root: &Value) -> Result<(), Error> {
    let mut references = Vec::new();
    let mut ids = Vec::new();
    visit_with_place(&mut root.clone(), &mut |schema, place| {
        let text = |keyword| schema.get(keyword).and_then(Value::as_str).map(str::to_owned);
        references.extend(text("$ref").map(|reference| (reference, place.to_owned())));
        ids.extend(text("$id").or_else(|| text("id")));
    });

    references.sort();
    references.dedup_by(|later, first| later.0 == first.0);
    let (count, limit) = (references.len(), limits::SCHEMA_REFERENCES);
    if count > limit {
        let text = format!("the schema refers to {count} definitions, but the limit is {limit}");
        return Err(Error::refusal(text, "leave out those that it does not need"));
    }

    let mut counter = BranchCounter { root, counts: HashMap::new() };
    for (reference, place) in &references {
        let document = reference.split('#').next().unwrap_or_default();
        // A schema may name a part of itself by its `$id`. The libraries, which are offline, judge those.
        let may_be_inside = document.is_empty() || (!ids.is_empty() && !document.contains("://"));
        if !may_be_inside && !ids.iter().any(|id| id.trim_end_matches('#') == document) {
            return Err(Error::refusal(
                format!(
                    "the `$ref` at `{place}` points outside the schema, and `{}` is never fetched",
                    excerpt(reference, 200)
                ),
                "copy that schema under `$defs`",
            ));
        }
        counter.behind(reference)?;
    }
    Ok(())
}

/// What a reference of the form `#/a/b` points to.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(reference.strip_prefix('#')?)
}

struct BranchCounter<'a> {
    root: &'a Value,
    /// By reference; `None` while it is being counted.
    counts: HashMap<&'a str, Option<usize>>,
}

impl<'a> BranchCounter<'a> {
    fn behind(&mut self, reference: &'a str) -> Result<usize, Error> {
        let refuse = |fault: &str| {
            Error::refusal(
                format!("the schema's `$ref` to `{}` {fault}", excerpt(reference, 200)),
                "simplify it",
            )
        };
        if let Some(known) = self.counts.get(reference) {
            return known.ok_or_else(|| refuse("leads back to itself with no object or array in between"));
        }
        self.counts.insert(reference, None);
        let count = resolve(self.root, reference).map_or(Ok(1), |target| self.within(target))?;
        if count > limits::SCHEMA_BRANCHES {
            let limit = limits::SCHEMA_BRANCHES;
            return Err(refuse(&format!("stands for more than {limit} subschemas of one value")));
        }
        self.counts.insert(reference, Some(count));
        Ok(count)
    }

    fn within(&mut self, schema: &'a Value) -> Result<usize, Error> {
        let mut count = 1 + schema["$ref"].as_str().map_or(Ok(0), |reference| self.behind(reference))?;
        for branch in ["allOf", "anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
            count += self.within(branch)?;
        }
        Ok(count)
    }
}
