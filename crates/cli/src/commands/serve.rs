//! `pellucid serve`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use pellucid_engine::{AnyModel, ModelKind, Sharing, TextBans, kind_of, load_any};
use pellucid_retrieval::Index;
use pellucid_server::{Config, Models, ServeError};
use pellucid_store::Store;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::flags::{IndexModels, SeveralModels, StoreFlag, as_flag, read_ban_file, recorder};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::warn;

/// Serve OpenAI's and Anthropic's APIs, and the explorer at /
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value_t = Config::default().host)]
    host: String,
    /// The port to listen on; 0 takes any free one
    #[arg(long, default_value_t = Config::default().port)]
    port: u16,
    /// Open the explorer in a browser
    #[arg(long, conflicts_with = "ban_file")]
    open: bool,
    /// The key that callers must send
    #[arg(long, value_name = "KEY", env = "PELLUCID_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Let pages from this origin call the API, or from any with * [repeatable]
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// The first model's name in responses [default: the value of --model]
    #[arg(long, value_name = "NAME")]
    served_name: Option<String>,
    /// Strings that no reply may hold, one a line; requests can neither lift nor list them [repeatable]
    #[arg(long, value_name = "FILE")]
    ban_file: Vec<PathBuf>,
    /// The most memory for keys and values, such as 512M or 4G [default: half of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    kv_memory: Option<u64>,
    /// The most memory for all else that requests hold [default: a third of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    request_memory: Option<u64>,
    /// How many requests may wait for their first pass; more get a 429
    #[arg(long, value_name = "N", default_value_t = 1024)]
    max_queue: usize,
    /// Let callers and the explorer read the store's runs, which hold other callers' prompts
    #[arg(long, conflicts_with = "ban_file")]
    show_runs: bool,
    #[command(flatten)]
    store: StoreFlag,
    /// Answer /v1/search and /v1/ask from this index
    #[arg(long, value_name = "FILE", help_heading = "Sources")]
    index: Option<PathBuf>,
    #[command(flatten)]
    index_models: IndexModels,
    #[command(flatten)]
    models: SeveralModels,
}

pub fn run(args: Args) -> Outcome {
    if args.show_runs && args.store.path().is_none() {
        return Err(bad_input("--show-runs needs a store\n  give --store FILE, or set PELLUCID_STORE"));
    }
    let config = Config {
        host: args.host.clone(),
        port: args.port,
        api_key: args.api_key.clone(),
        allow_origins: args.allow_origin.clone(),
        ..Config::default()
    };
    start_logging()?;
    let ready = |url: &str| {
        if args.open {
            open_browser(url);
        }
    };
    let models = args.load()?;
    // With a connection of its own, a long search holds up no reply.
    let runs = args.store.path().filter(|_| args.show_runs).map(Store::open).transpose()?;
    listen(models, Config { runs: runs.map(Into::into), ..config }, ready)
}

pub fn listen(models: Models, config: Config, ready: impl FnOnce(&str)) -> Outcome {
    match pellucid_server::serve(models, &Config { spell, ..config }, ready) {
        Ok(()) => Ok(Status::Done),
        Err(ServeError::Config(problem)) => Err(bad_input(problem.spelled(spell))),
        Err(ServeError::Listen(problem)) => Err(anyhow::Error::msg(problem.spelled(spell))),
        Err(error) => Err(error.into()),
    }
}

impl Args {
    /// Loads every model, on one pool of threads and under one budget.
    fn load(&self) -> anyhow::Result<Models> {
        let bans =
            self.ban_file.iter().map(|path| read_ban_file(path)).collect::<Result<Vec<_>, _>>()?.concat();
        let index = self.index.as_ref().map(Index::open).transpose()?;
        if index.is_none() && self.index_models != IndexModels::default() {
            return Err(bad_input(
                "--embedder and --reranker need --index\n  to serve such a model alone, name it with -m",
            ));
        }
        let mut generators = 0;
        for flags in &self.models.0 {
            generators += usize::from(kind_of(&mut flags.builder())? == ModelKind::Generator);
        }
        let sharing = Sharing::new(generators);

        let (mut loaded, mut has_generator) = (Vec::new(), false);
        for flags in &self.models.0 {
            let flags = if has_generator { flags.clone().without_files() } else { flags.clone() };
            let flags = flags.with_adapters_by_name().with_sharing(&sharing);
            let mut builder = flags.builder().max_queue(self.max_queue).ban(bans.clone());
            if let Some(bytes) = self.kv_memory {
                builder = builder.kv_memory(bytes);
            }
            if let Some(bytes) = self.request_memory {
                builder = builder.request_memory(bytes);
            }
            let recorder = recorder(self.store.path(), "serve", &flags)?;
            let model = load_any(builder)?;
            has_generator |= matches!(model, AnyModel::Generator(_));
            loaded.push((flags.name().to_owned(), model, recorder));
        }

        let mut models = Models::new(sharing.request_memory(self.request_memory), TextBans::new(bans)?);
        let mut served_name = self.served_name.clone();
        for (name, model, recorder) in loaded {
            let name = served_name.take().unwrap_or(name);
            match model {
                AnyModel::Generator(engine) => models.add_generator(name, engine, recorder),
                AnyModel::Embedder(embedder) => models.add_embedder(name, embedder),
                AnyModel::Reranker(reranker) => models.add_reranker(name, reranker),
            }
        }
        if let Some(index) = index {
            let compute = self.models.0[0].clone().with_sharing(&sharing).compute();
            models
                .set_index(self.index_models.attach(index, compute)?, self.index_models.reranker.is_some())?;
        }
        Ok(models)
    }
}

fn spell(option: &str) -> String {
    let variable = if option == "api_key" { " or PELLUCID_API_KEY" } else { "" };
    as_flag(option) + variable
}

/// Text for a person at a terminal, and JSON lines for whatever collects logs.
fn start_logging() -> anyhow::Result<()> {
    let level = if crate::terminal::is_quiet() { LevelFilter::ERROR } else { LevelFilter::INFO };
    let filter = EnvFilter::builder().with_default_directive(level.into()).with_env_var("PELLUCID_LOG");
    let filter =
        filter.from_env().map_err(|error| bad_input(format!("PELLUCID_LOG cannot be read: {error}")))?;
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false)
        // Reporting a closed standard error on standard error would panic.
        .log_internal_errors(false);
    // This fails only in a program that has set up logging of its own, which then gets the lines.
    let _ = match io::stderr().is_terminal() {
        true => logs.try_init(),
        false => logs.json().flatten_event(true).with_span_list(false).try_init(),
    };
    Ok(())
}

pub fn open_browser(url: &str) {
    let program = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "explorer",
        _ => "xdg-open",
    };
    match Command::new(program).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).spawn() {
        Ok(mut opener) => drop(std::thread::spawn(move || opener.wait())),
        Err(error) => warn(format!("cannot run {program}: {error}\n  open {url} in a browser")),
    }
}

/// Bytes, or a number with a unit: `4G` and `4GiB` are powers of 1,024, and `4GB` is one of 1,000.
fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|it: char| it.is_ascii_alphabetic()).unwrap_or(text.len()));
    let scale = |(power, letter): (u32, &str)| match unit.strip_prefix(letter)? {
        "" | "ib" => Some(1024u64.pow(power)),
        "b" => Some(1000u64.pow(power)),
        _ => None,
    };
    match (number.trim().parse::<f64>(), (0..).zip(["", "k", "m", "g", "t"]).find_map(scale)) {
        (Ok(number), Some(scale)) if number > 0.0 => Ok((number * scale as f64) as u64),
        _ => Err("give a size such as 512M or 4G".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let sizes =
            [("4096", 4096), ("512M", 512 << 20), ("1.5 GiB", 3 << 29), ("2gb", 2_000_000_000), ("7B", 7)];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "G", "-1G", "4 gigs", "1,5G", "0"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
