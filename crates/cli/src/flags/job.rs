//! What `batch` and `tune` share: how a row becomes a request, and where its reply is kept.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_input::table::Table;
use pellucid_jobs::{Job, Template};

use super::{RequestFlags, StoreFlag, read_input};
use crate::outcome::bad_input;
use crate::terminal::note;

#[derive(Clone, Debug, clap::Args)]
pub struct JobFlags {
    /// Make each prompt from a row's columns, as in 'Extract from: {{ message }}' (Jinja)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    template: Option<String>,
    /// Read the template from a file
    #[arg(long, value_name = "FILE", conflicts_with = "template")]
    template_file: Option<PathBuf>,
    /// The system message of each row that has none
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    #[command(flatten)]
    store: StoreFlag,
    /// Keep no store, so that nothing is resumed or replayed
    #[arg(long)]
    no_store: bool,
}

impl JobFlags {
    pub fn job(&self, fields: &RequestFlags) -> Result<Job> {
        let defaults = fields.request()?;
        if defaults.input().is_some() {
            return Err(bad_input("--settings has a prompt, but each row brings its own\n  remove it"));
        }
        // The line end that editors add is no part of the prompt.
        let file = self.template_file.as_deref().map(read_input).transpose()?;
        let source =
            file.as_deref().map(|text| text.strip_suffix('\n').unwrap_or(text)).or(self.template.as_deref());
        Ok(Job { defaults, template: source.map(Template::new).transpose()?, system: self.system.clone() })
    }

    /// The store that was named, or else `NAME.runs.db` beside the file `NAME.*`.
    pub fn store_path(&self, beside: Option<&Path>) -> Option<PathBuf> {
        let named = self.store.path().map(Path::to_owned);
        named.or_else(|| beside.map(|path| path.with_extension("runs.db"))).filter(|_| !self.no_store)
    }
}

/// Opens a job's input, and checks that it has the job's columns.
pub fn open_rows(path: &Path, job: &Job) -> Result<Table> {
    let mut table = Table::open(path, &job.columns())?;
    job.check_columns(&mut table)?;
    if let Some(line) = table.late_header() {
        note(format!("the header is on line {line}; what is above it was passed over"));
    }
    Ok(table)
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("a share is a number from 0 to 1, such as 0.3")
}
