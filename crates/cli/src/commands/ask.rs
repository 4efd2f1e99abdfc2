//! `pellucid ask`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pellucid_retrieval::{Answer, Index};
use pellucid_store::Entry;
use pellucid_wire::Answered;
use sha2::{Digest, Sha256};

use super::index;
use crate::flags::{self, AskFlags, ModelFlags, PriceFlags, PromptFlags, RequestFlags, StoreFlag};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::{Out, note, warn, warn_all};
use crate::views::{self, Delivered};

const EXAMPLES: &str = "\
Examples:
  pellucid ask --docs docs \"How do I ban a word?\"
  pellucid ask --index work.index \"How long is the notice period?\" --json";

/// Answer from your documents, with citations, or decline
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("documents").required(true).args(["index", "docs"]))]
pub struct Args {
    #[command(flatten)]
    question: PromptFlags,
    /// The system message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// First show exactly what the model is given
    #[arg(long)]
    show_prompt: bool,
    /// Exit with 3 if the answer is declined, weakly supported or cut short
    #[arg(long)]
    strict: bool,
    /// Print the answer, its citations and the passages as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
    /// An index that `pellucid index` made
    #[arg(long, value_name = "FILE", help_heading = "Sources")]
    index: Option<PathBuf>,
    /// A folder or a document, whose index is kept up to date in your cache [repeatable]
    #[arg(long, value_name = "PATH", help_heading = "Sources")]
    docs: Vec<PathBuf>,
    #[command(flatten)]
    ask: AskFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    prices: PriceFlags,
}

pub fn run(args: Args) -> Outcome {
    let request =
        flags::with_system(args.question.complete(args.request.request()?)?, args.system.as_deref())?;
    let (options, wants_trace) = (args.ask.options(), request.field("trace").is_some_and(|trace| trace != 0));
    options.check()?;
    let (index, engine) = (args.index()?, args.model.load()?);
    if args.system.is_some() {
        flags::require_chat_template(&engine, "--system")?;
    }
    let warnings = request.warnings().to_vec();
    let question = index.question(&engine, request, &options)?;
    args.question.warn_of_unread_input();
    let Some(request) = question.request() else {
        warn_all(&warnings);
        decline(question.answer(None), options.decline_below, args.json)?;
        return Ok(Status::attention_if(args.strict));
    };

    let (prepared, entry) = Entry::prepare(&engine, request.clone())?;
    let recorder = flags::recorder(args.store.path(), "ask", &args.model)?;
    if args.show_prompt {
        views::show_prompt(&prepared);
    }
    let delivered = Delivered::new(&prepared, &entry, recorder.as_ref(), args.json, None)?;
    let answer = question.answer_of(Some(&delivered.reply));
    let Answer { support, weak, .. } = answer;
    if args.json {
        delivered.print_response(|response| Answered { answer, response: Some(response) })?;
    } else {
        views::print_details(&delivered.reply, wants_trace)?;
        Out::stdout().line("")?;
        Out::stdout().write(views::citations(&answer.citations))?;
    }
    // Rounded down, so that a weak one never reads as equal to the threshold.
    let support = format!("support {:.2}", (support * 100.0).floor() / 100.0);
    if weak {
        warn(format!("{support}: the documents may not say this; read the citations"));
    } else {
        note(support);
    }
    let needs_attention = views::needs_attention(&delivered.reply, args.strict) || (args.strict && weak);
    delivered.summarize(args.prices)?;
    Ok(Status::attention_if(needs_attention))
}

fn decline(answer: Answer, threshold: f64, json: bool) -> Result<()> {
    let (mut out, relevance, has_passages) = (Out::stdout(), answer.relevance, !answer.passages.is_empty());
    if json {
        out.json(&Answered { answer, response: None })?;
    } else {
        out.line(if has_passages {
            "The documents do not say. The nearest passages:\n"
        } else {
            "The documents do not say."
        })?;
        out.write(views::passages(&answer.passages))?;
    }
    if has_passages {
        note(format!("the relevance is {relevance:.3}, and --decline-below is {threshold}"));
    }
    Ok(())
}

impl Args {
    fn index(&self) -> Result<Index> {
        let attach = |index| self.ask.models.attach(index, self.model.compute());
        if let Some(path) = &self.index {
            return Ok(attach(Index::open(path)?)?);
        }
        let index =
            attach(Index::open_or_create(cached_index(&self.docs, self.ask.models.embedder.as_deref())?)?)?;
        let update = index::update(&index, &self.docs)?;
        if update.added + update.changed + update.removed > 0 {
            note(format!("{}; the index is {}", index::changes(&update), index.path().display()));
        }
        Ok(index)
    }
}

/// Where the index of these paths is kept. It holds their text, so only its owner may enter its folder.
fn cached_index(paths: &[PathBuf], embedder: Option<&str>) -> Result<PathBuf> {
    let mut hash = Sha256::new_with_prefix(embedder.unwrap_or_default());
    for path in paths {
        let whole = path
            .canonicalize()
            .map_err(|cause| bad_input(format!("cannot read {}: {cause}", path.display())))?;
        hash.update([0]);
        hash.update(whole.as_os_str().as_encoded_bytes());
    }
    let name = String::from_iter(hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")));

    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = given.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let folder = cache
        .context("there is no home folder for the cache\n  set XDG_CACHE_HOME")?
        .join("pellucid/indexes");
    create_private(&folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    Ok(folder.join(name + ".index"))
}

fn create_private(folder: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
