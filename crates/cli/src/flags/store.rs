//! Where replies are kept.

use std::path::{Path, PathBuf};

use clap::builder::{OsStringValueParser, TypedValueParser};
use pellucid_engine::Result;
use pellucid_store::{Recorder, Store};

use super::ModelFlags;

#[derive(Clone, Debug, clap::Args)]
pub struct StoreFlag {
    /// The run store: an SQLite file that records each reply, and answers a request that it has seen
    #[arg(long, value_name = "FILE", env = "PELLUCID_STORE", hide_env_values = true, global = true)]
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from), value_hint = clap::ValueHint::FilePath)]
    store: Option<PathBuf>,
}

impl StoreFlag {
    /// `PELLUCID_STORE=` unsets the variable.
    pub fn path(&self) -> Option<&Path> {
        self.store.as_deref().filter(|path| !path.as_os_str().is_empty())
    }
}

pub fn recorder(path: Option<&Path>, source: &'static str, model: &ModelFlags) -> Result<Option<Recorder>> {
    let store = path.map(Store::open_or_create).transpose()?;
    Ok(store.map(|store| Recorder::new(store, source, model.to_stored())))
}
