//! `pellucid why`.

use anyhow::Result;
use pellucid_engine::{Engine, Input, Preset, Request, WhyQuery};
use pellucid_store::Store;

use super::runs::load_model_of;
use crate::flags::{self, ModelFlags, PromptFlags, RequestFlags, StoreFlag};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::{Out, note, warn_all, work_progress};
use crate::views;

const EXAMPLES: &str = "\
Each sentence is removed in turn, and its effect is how much log-probability the reply loses by that.

Examples:
  pellucid why -f letter.txt \"When is the meeting?\"
  pellucid why -f letter.txt \"Who wrote this?\" --reply \"Ada did.\" --span Ada
  pellucid why -f email.txt --schema-file invoice.json --field /amount
  pellucid why --store runs.db --run 3f2a";

/// Find the sentences of a prompt that caused a reply
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    prompt: PromptFlags,
    /// The system message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Explain this reply, instead of generating one
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reply: Option<String>,
    /// Explain a stored run, with its own model and settings
    #[arg(long, value_name = "RUN", conflicts_with_all = ["text", "file", "system", "reply"])]
    run: Option<String>,
    /// Explain only this part of the reply
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    span: Option<String>,
    /// Explain only this value of a JSON reply, as in /amount
    #[arg(long, value_name = "POINTER", conflicts_with = "span")]
    field: Option<String>,
    /// Measure every sentence of a long prompt, instead of ruling some out in groups
    #[arg(long)]
    exhaustive: bool,
    /// Print {"reply", "span", "logprob", "parts", "without"} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    request: RequestFlags,
}

pub fn run(args: Args) -> Outcome {
    let mut query = WhyQuery::default().exhaustive(args.exhaustive);
    if let Some(text) = &args.span {
        query = query.span(text);
    }
    if let Some(pointer) = &args.field {
        query = query.field(pointer);
    }
    let (engine, request, query) = match &args.run {
        Some(id) => args.stored(id, query)?,
        None => args.fresh(query)?,
    };
    let prepared = engine.prepare(request.clone())?;
    warn_all(prepared.warnings());
    if let (Some(Input::Text(text)), Some(reply), true) =
        (request.input(), &args.reply, prepared.settings().raw)
    {
        flags::warn_of_joined_word(text, "reply", reply);
    }
    let why =
        engine.why_with_progress(request.clone().seed(prepared.seed()), &query, work_progress("tokens"))?;

    let mut out = Out::stdout();
    if args.json {
        out.json(&why)?;
    } else {
        let text = request.input().filter(|input| !matches!(input, Input::Tokens(_)));
        out.write(views::causes(&why, text.filter(|_| out.has_color()), &out))?;
    }
    args.prompt.warn_of_unread_input();
    if !prepared.settings().is_greedy() {
        note(format!("seed {}", prepared.seed()));
    }
    Ok(Status::Done)
}

impl Args {
    fn fresh(&self, mut query: WhyQuery) -> Result<(Engine, Request, WhyQuery)> {
        let request = self.prompt.complete(self.request.request()?)?;
        let request = flags::with_system(request, self.system.as_deref())?.fallback_preset(Preset::Chat);
        if let Some(text) = &self.reply {
            query = query.reply(text);
        }
        self.prompt.warn_of_model_name();
        let engine = self.model.load()?;
        if self.system.is_some() {
            flags::require_chat_template(&engine, "--system")?;
        }
        Ok((engine, request, query))
    }

    fn stored(&self, id: &str, query: WhyQuery) -> Result<(Engine, Request, WhyQuery)> {
        let path = self.store.path().ok_or_else(|| {
            bad_input("--run needs the store that holds the run\n  give --store FILE, or set PELLUCID_STORE")
        })?;
        if let Some(name) = self.request.request()?.to_json().keys().next() {
            let flag = flags::as_flag(name);
            return Err(bad_input(format!("a stored run has its own settings\n  leave out {flag}")));
        }
        let run = Store::open(path)?.get(id)?;
        let engine = load_model_of(&run, &self.model.unless_default(), &[])?;
        Ok((engine.clone(), run.request_in_words(&engine)?, query.choice(run.choice(0)?)))
    }
}
