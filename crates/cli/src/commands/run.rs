//! `pellucid run`.

use pellucid_engine::Preset;
use pellucid_store::Entry;

use crate::flags::{self, CorpusFlags, ModelFlags, PriceFlags, PromptFlags, RequestFlags, StoreFlag};
use crate::outcome::{Outcome, Status};
use crate::terminal::{Out, remark, warn};
use crate::views::{self, ColorBy, Delivered};

const EXAMPLES: &str = "\
Examples:
  pellucid run \"Why is the sky blue?\"
  pellucid run --raw \"Once upon a time\" --max-tokens 20 --trace 3
  git diff | pellucid run -f - \"Describe this change.\"
  pellucid run -f email.txt --schema-file invoice.json
  pellucid run \"Is 91 prime?\" --choice yes --choice no --n 9 --vote";

/// Stream one reply to a prompt
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    prompt: PromptFlags,
    /// The system message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// First show exactly what the model is given, with its real control tokens marked
    #[arg(long)]
    show_prompt: bool,
    /// Colour each token by how unsure the model was
    #[arg(long, value_name = "MEASURE", conflicts_with = "json")]
    color_by: Option<ColorBy>,
    /// Exit with 3 if a reply is cut short
    #[arg(long)]
    strict: bool,
    /// Print the response that the HTTP API would give
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    corpus: CorpusFlags,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    prices: PriceFlags,
}

pub fn run(args: Args) -> Outcome {
    let request = args.prompt.complete(args.request.request()?)?;
    let mut request = flags::with_system(request, args.system.as_deref())?.fallback_preset(Preset::Chat);
    let wants_trace = request.field("trace").is_some_and(|trace| trace != 0);
    let color_by = args.color_by.filter(|_| Out::stdout().has_color());
    if color_by.is_some() && !wants_trace {
        request = request.trace(1);
    } else if color_by.is_none() && args.color_by.is_some() {
        warn("--color-by does nothing where colour is off; --trace 1 prints the same figures");
    }

    args.prompt.warn_of_model_name();
    let (engine, request) = args.corpus.load(&args.model, request)?;
    if args.system.is_some() {
        flags::require_chat_template(&engine, "--system")?;
    }
    let (prepared, entry) = Entry::prepare(&engine, request.clone())?;
    let recorder = match (engine.summary(), args.store.path()) {
        (None, Some(_)) => {
            warn("the reply is not stored: a run is replayed from its model, and --corpus has none");
            None
        }
        _ => flags::recorder(args.store.path(), "run", &args.model)?,
    };
    views::mention_fallback(&request, &prepared.settings().to_json());
    if args.show_prompt {
        views::show_prompt(&prepared);
    }

    let delivered = Delivered::new(&prepared, &entry, recorder.as_ref(), args.json, color_by)?;
    if args.json {
        delivered.print_response(|response| response)?;
    } else {
        views::print_details(&delivered.reply, wants_trace)?;
    }
    color_by.map(ColorBy::legend).into_iter().for_each(remark);
    args.prompt.warn_of_unread_input();
    let needs_attention = views::needs_attention(&delivered.reply, args.strict);
    delivered.summarize(args.prices)?;
    Ok(Status::attention_if(needs_attention))
}
