//! What `batch` and `tune` share: how a row becomes a request, and where its reply is kept.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_input::table::{ReadOptions, Table};
use pellucid_input::text::Encoding;
use pellucid_jobs::{Job, Sources, Template};
use pellucid_retrieval::Index;

use super::{AskFlags, ModelFlags, RequestFlags, StoreFlag, read_input};
use crate::outcome::bad_input;
use crate::terminal::warn_of;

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
    /// The sheet of a workbook [default: the first with the job's columns]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The column that names a row [default: id]
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// The encoding of the rows' file, such as windows-1250 or macintosh [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    #[command(flatten)]
    store: StoreFlag,
    /// Keep no store, so that nothing is resumed or replayed
    #[arg(long)]
    no_store: bool,
    /// Take each row's prompt as a question, and answer it from this index as ask does
    #[arg(long, value_name = "FILE", help_heading = "Sources")]
    index: Option<PathBuf>,
    #[command(flatten)]
    ask: AskFlags,
}

impl JobFlags {
    pub fn job(&self, fields: &RequestFlags, model: &ModelFlags) -> Result<Job> {
        let defaults = fields.request()?;
        if defaults.input().is_some() {
            return Err(bad_input("--settings has a prompt, but each row brings its own\n  remove it"));
        }
        let template = match &self.template_file {
            Some(path) => Some(Template::from_file_text(path, &read_input(path)?)?),
            None => self.template.as_deref().map(Template::new).transpose()?,
        };
        Ok(Job { defaults, template, system: self.system.clone(), sources: self.sources(model)? })
    }

    fn sources(&self, model: &ModelFlags) -> Result<Option<Sources>> {
        let Some(path) = &self.index else {
            let refusal = "--top, --by, --decline-below, --embedder and --reranker need --index";
            return if self.ask == AskFlags::default() { Ok(None) } else { Err(bad_input(refusal)) };
        };
        let index = self.ask.models.attach(Index::open(path)?, model.compute())?;
        Ok(Some(Sources::new(index, self.ask.options())?))
    }

    /// The index, which no output may replace.
    pub fn index(&self) -> Option<&Path> {
        self.index.as_deref()
    }

    /// Opens the input, and checks that it has the columns of every one of `jobs`.
    pub fn open_rows<'a>(&self, path: &Path, jobs: impl IntoIterator<Item = &'a Job>) -> Result<Table> {
        let mut jobs: Vec<_> = jobs.into_iter().collect();
        jobs.dedup_by_key(|job| job.columns());
        let Self { sheet, id_column, encoding, .. } = self.clone();
        let wanted = jobs.iter().flat_map(|job| job.columns()).collect();
        let table = Table::open(path, &ReadOptions { wanted, sheet, id_column, encoding });
        let mut table = table.map_err(pellucid_engine::Error::from)?;
        warn_of(table.notes());
        jobs.iter().try_for_each(|job| job.check_columns(&mut table))?;
        Ok(table)
    }

    /// The store that was named, or else `NAME.runs.db` beside the file `NAME.*`.
    pub fn store_path(&self, beside: Option<&Path>) -> Option<PathBuf> {
        let named = self.store.path().map(Path::to_owned);
        named.or_else(|| beside.map(|path| path.with_extension("runs.db"))).filter(|_| !self.no_store)
    }
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("a share is a number from 0 to 1, such as 0.3")
}
