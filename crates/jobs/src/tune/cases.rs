//! A test set's rows, with what each expects.

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use pellucid_engine::{Engine, Error, Result};
use pellucid_input::table::Record;
use pellucid_problem::Problem;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Plan, Scorer};
use crate::Job;
use crate::error::invalid;

const FUEL: u64 = 1_000_000;

/// A row that can be run and scored.
pub(super) struct Case {
    pub record: Record,
    pub expected: Value,
    pub accepted: Vec<Value>,
    pub is_held_out: bool,
    /// A hash of its content, so that the split depends on neither the rows' order nor their ids.
    hash: u64,
}

/// A row that could not be run or scored.
#[derive(Clone, Debug, Serialize)]
pub struct BadRow {
    /// Its id.
    pub id: Value,
    /// Where it is, and what is wrong.
    pub message: String,
}

impl BadRow {
    pub(super) fn new(record: &Record, error: &Error) -> Self {
        Self { id: record.id(), message: format!("{}: {error}", record.place()) }
    }
}

/// A Jinja expression over a record's columns, such as `choices[gold]`.
#[derive(Clone, Debug)]
pub struct Expected {
    source: String,
    names: Vec<String>,
}

impl Expected {
    /// Checks an expression, which may be in a template's braces.
    ///
    /// # Errors
    /// If it is not valid Jinja.
    pub fn new(source: &str) -> Result<Self> {
        let bare =
            source.trim().strip_prefix("{{").and_then(|inner| inner.strip_suffix("}}")).unwrap_or(source);
        let environment = Environment::new();
        let expression = environment.compile_expression(bare).map_err(|error| invalid(error.to_string()))?;
        let mut names = Vec::from_iter(expression.undeclared_variables(false));
        names.sort();
        Ok(Self { source: bare.to_owned(), names })
    }

    fn of(&self, record: &Record) -> Result<Value> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let fault = |error: &dyn std::fmt::Display| {
            invalid(format!("the expected value cannot be computed: {error}"))
        };
        let variables = record.variables(&self.names)?;
        let value = environment
            .compile_expression(&self.source)
            .and_then(|expression| expression.eval(Serde(&variables)));
        let value = value.map_err(|error| fault(&error))?;
        if is_undefined(&value, 8) {
            return Err(fault(&format!("{} names something that the row does not have", self.source.trim())));
        }
        serde_json::to_value(&value).map_err(|error| fault(&error))
    }
}

/// Strict mode lets an unknown name into a list or an object, where it would pass for null.
fn is_undefined(value: &minijinja::Value, depth: usize) -> bool {
    let is_map = value.kind() == minijinja::value::ValueKind::Map;
    let member =
        |item: minijinja::Value| if is_map { value.get_item(&item).unwrap_or_default() } else { item };
    let nested = depth > 0 && value.as_object().is_some();
    value.is_undefined()
        || (nested
            && value
                .try_iter()
                .is_ok_and(|mut items| items.any(|item| is_undefined(&member(item), depth - 1))))
}

/// The good rows, split if the plan holds some out, and the bad ones.
pub(super) fn read(
    job: &Job,
    plan: &Plan,
    engine: &Engine,
    records: impl IntoIterator<Item = pellucid_input::Result<Record>>,
) -> Result<(Vec<Case>, Vec<BadRow>)> {
    let (mut cases, mut bad) = (Vec::new(), Vec::new());
    for record in records {
        let record = record?;
        match Case::new(job, plan, engine, &record) {
            Ok(case) => cases.push(case),
            Err(error) => bad.push(BadRow::new(&record, &error)),
        }
    }
    if cases.len() < 2 {
        let why = bad.first().map(|row| format!("; {}", row.message)).unwrap_or_default();
        return Err(invalid(format!(
            "an interval needs at least 2 good rows, but the set has {}{why}",
            cases.len()
        )));
    }
    if let Some(share) = plan.holdout {
        hold_out(&mut cases, share)?;
    }
    Ok((cases, bad))
}

impl Case {
    fn new(job: &Job, plan: &Plan, engine: &Engine, record: &Record) -> Result<Self> {
        let mut record = record.clone();
        // No repeat has this number, so the split has nothing to do with any draw.
        let hash = |record: &Record| {
            job.variant(record, engine, Map::new(), u64::MAX).map(|request| request.field("seed"))
        };
        if let Some(problem) = &record.problem {
            return Err(problem.clone().into());
        }
        let expected = match &plan.expected {
            Some(expression) => expression.of(&record)?,
            None => record
                .get("expected")?
                .filter(|value| !(record.cells && *value == ""))
                .cloned()
                .unwrap_or_default(),
        };
        let accepted = match (&plan.scorer, &expected) {
            (Scorer::Command(_), _) => Vec::new(),
            (_, Value::Null) => {
                return Err(invalid(
                    Problem::new("the row has no column \"expected\"")
                        .remedy("add it, or compute it with `expected`")
                        .about("expected"),
                ));
            }
            (Scorer::Number(_), Value::String(cell)) => plan
                .scorer
                .accepted(record.with_decimal_point(cell).as_ref().unwrap_or(cell).as_str().into())?,
            (scorer, _) => scorer.accepted(expected.clone())?,
        };
        // Columns that only say what is expected are not request fields.
        for name in
            plan.expected.iter().flat_map(|expression| &expression.names).filter(|_| job.template.is_none())
        {
            if let Some(key) = record.key(name)?.filter(|_| !job.columns().contains(name)).map(str::to_owned)
            {
                record.fields.shift_remove(&key);
            }
        }
        let hash = hash(&record)?.and_then(|seed| seed.as_u64()).unwrap_or(0);
        Ok(Self { record, expected, accepted, is_held_out: false, hash })
    }
}

/// Equal rows fall on the same side, so that nothing that was chosen on is also reported on.
fn hold_out(cases: &mut [Case], share: f64) -> Result<()> {
    let mut hashes: Vec<_> = cases.iter().map(|case| case.hash).collect();
    hashes.sort_unstable();
    let first_kept = hashes.get((share * hashes.len() as f64).round() as usize).copied().unwrap_or(u64::MAX);
    cases.iter_mut().for_each(|case| case.is_held_out = case.hash < first_kept);
    let (held, all) = (cases.iter().filter(|case| case.is_held_out).count(), cases.len());
    if held < 2 || all - held < 2 {
        return Err(invalid(format!(
            "a holdout of {share} is {held} of the {all} rows, but each side needs at least 2"
        )));
    }
    Ok(())
}
