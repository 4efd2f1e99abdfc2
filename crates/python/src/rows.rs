//! The rows of `pellucid batch`, for records that come from Python.

use std::sync::Arc;

use pellucid_engine::{Error, ErrorKind, Result};
use pellucid_input::table::Record;
use pellucid_jobs::batch::{self, Review};
use pellucid_jobs::{Job, Runner, Template};
use pyo3::prelude::*;

use crate::convert::{exception, request, to_json};
use crate::engine::Engine;
use crate::wait::finish;

/// A job and its review. It needs no model, so a bad one is refused before any is loaded.
#[pyclass(frozen)]
pub struct Rows(Arc<(Job, Review)>);

#[pymethods]
impl Rows {
    #[new]
    fn new(
        defaults: &str,
        template: Option<&str>,
        system: Option<String>,
        below: Vec<String>,
        vote_below: Option<f64>,
    ) -> PyResult<Self> {
        let read = || {
            let template = template.map(Template::new).transpose()?;
            let job = Job { defaults: request(defaults)?, template, system, sources: None };
            let below = below.iter().map(|threshold| threshold.parse()).collect::<Result<_>>()?;
            let review = Review { below, vote_below };
            review.check(&job)?;
            Ok(Self(Arc::new((job, review))))
        };
        read().map_err(exception)
    }

    /// A row of JSON for each record of JSON.
    fn run(
        &self,
        py: Python<'_>,
        engine: &Engine,
        records: Vec<String>,
        cells: bool,
    ) -> PyResult<Vec<String>> {
        let (engine, plan) = (engine.0.clone(), Arc::clone(&self.0));
        let waiting = Arc::new(());
        let caller = Arc::downgrade(&waiting);
        finish(py, move || {
            let (job, review) = &*plan;
            let records = (1..).zip(&records).map(|(number, json)| Ok(record(number, json, cells)));
            batch::check(&engine, job, records.clone())?;
            let mut rows = Vec::new();
            batch::rows(
                Runner { engine: &engine, recorder: None },
                job,
                review,
                records,
                |record, mut row| {
                    caller.upgrade().ok_or_else(|| Error::new(ErrorKind::Failed, "the caller has left"))?;
                    // A place within one share of a dataset would only mislead.
                    let place = format!("{}: ", record.place());
                    for reason in &mut row.reasons {
                        reason.message =
                            reason.message.strip_prefix(&place).unwrap_or(&reason.message).to_owned();
                    }
                    rows.push(to_json(&row)?);
                    Ok(())
                },
            )?;
            Ok(rows)
        })
    }
}

fn record(number: usize, json: &str, cells: bool) -> Record {
    match serde_json::from_str(json) {
        Ok(fields) => Record { cells, ..Record::new(number, fields) },
        Err(error) => {
            Record { number, problem: Some(format!("it is not JSON: {error}").into()), ..Record::default() }
        }
    }
}
