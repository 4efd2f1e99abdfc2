//! `pellucid next`.

use anyhow::Result;
use pellucid_engine::{Field, FieldGroup, Input, Logits, Request, Sampler, Step, Tokenizer};

use crate::flags::{CorpusFlags, ModelFlags, Offer, PromptFlags, RequestFlags, require_chat_template};
use crate::outcome::{Outcome, Status};
use crate::terminal::{Out, note, warn_all};
use crate::views;

const EXAMPLES: &str = "\
Examples:
  pellucid next \"The capital of France is\" --top-p 0.9
  pellucid next --chat \"Name a colour.\" --ban blue --trace 20
  pellucid next --logits Paris=8,Lyon=4.5,cheese=-2 --temperature 1.5
  pellucid next --corpus example the --top-p 0.9";

/// Show one step's distribution, stage by stage
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("trace", |flag| flag.help("How many candidates to list [default: 10]")))]
pub struct Args {
    #[command(flatten)]
    prompt: PromptFlags,
    /// Take the text as a user's message, and show the first step of the answer
    #[arg(long)]
    chat: bool,
    /// Sample from these logits, with no model
    #[arg(long, value_name = "NAME=LOGIT,...", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["text", "file", "chat", "corpus"])]
    logits: Option<String>,
    /// Print the step as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    corpus: CorpusFlags,
    #[command(flatten)]
    request: RequestFlags<OneStep>,
}

/// The fields that bear on a reply's first step.
#[derive(Debug)]
struct OneStep;

impl Offer for OneStep {
    fn offers(field: &Field) -> bool {
        let shapes_draws = matches!(
            field.group,
            FieldGroup::Sampling | FieldGroup::Constraints | FieldGroup::Bans | FieldGroup::Edits
        );
        (shapes_draws && !matches!(field.name, "labels" | "label_calibration"))
            || matches!(
                field.name,
                "seed" | "trace" | "token_healing" | "chat_template_kwargs" | "context_overflow"
            )
    }
}

/// A step, and what is needed to show it.
struct Sampled {
    step: Step,
    tokenizer: Tokenizer,
    seed: u64,
}

pub fn run(args: Args) -> Outcome {
    let request = args.request.request()?;
    let Sampled { step, tokenizer, seed } = match &args.logits {
        Some(logits) => from_logits(logits, request)?,
        None => from_model(&args, request)?,
    };
    let mut out = Out::stdout();
    if args.json {
        out.json(&step)?;
    } else {
        let chart = views::distribution(&step, tokenizer.vocab_size(), |id| tokenizer.token(id).bytes, &out);
        out.write(chart)?;
    }
    if step.draw.is_some() {
        note(format!("seed {seed}"));
    }
    Ok(Status::Done)
}

fn from_model(args: &Args, request: Request) -> Result<Sampled> {
    let mut request = args.prompt.complete(request)?;
    if matches!(request.input(), Some(Input::Text(_))) {
        request = request.raw_prompt(!args.chat);
    }
    let (engine, request) = args.corpus.load(&args.model, request)?;
    if args.chat {
        require_chat_template(&engine, "--chat")?;
    }
    let prepared = engine.prepare(request.clone())?;
    warn_all(prepared.warnings());
    let seed = prepared.seed();
    Ok(Sampled { step: engine.next(request.seed(seed))?, tokenizer: engine.tokenizer().clone(), seed })
}

fn from_logits(text: &str, mut request: Request) -> Result<Sampled> {
    /// Whoever types logits wants to see them all, unless they would fill several screens.
    const MOST_LISTED: usize = 100;
    let Logits { tokenizer, values: logits, .. } = text.parse()?;
    if request.field("trace").is_none() {
        request = request.trace(logits.len().min(MOST_LISTED));
    }
    let sampler = Sampler::new(&tokenizer, request)?;
    warn_all(sampler.warnings());
    Ok(Sampled { step: sampler.sample(&logits, &[])?, seed: sampler.seed(), tokenizer })
}
