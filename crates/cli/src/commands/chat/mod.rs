//! `pellucid chat`.

mod conversation;
mod input;
mod line;
mod saved;

use pellucid_engine::{Field, FieldGroup};

use self::conversation::Conversation;
use self::input::Lines;
use self::line::Line;
use crate::flags::{ModelFlags, Offer, PriceFlags, RequestFlags, require_chat_template};
use crate::outcome::{self, Outcome, Status};
use crate::terminal::{ClosedPipe, note};
use crate::views::ColorBy;

/// Hold a conversation; /help lists its commands
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The system message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Colour each token by how unsure the model was
    #[arg(long, value_name = "MEASURE")]
    color_by: Option<ColorBy>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    request: RequestFlags<InConversation>,
    #[command(flatten)]
    prices: PriceFlags,
}

/// A conversation goes on from one answer to a whole message, and has nobody to run a tool.
#[derive(Debug)]
struct InConversation;

impl Offer for InConversation {
    fn offers(field: &Field) -> bool {
        match field.group {
            FieldGroup::Tools => false,
            FieldGroup::Choices => field.name == "seed",
            _ => !matches!(field.name, "raw" | "echo" | "token_healing" | "continue_final_message"),
        }
    }
}

pub fn run(args: Args) -> Outcome {
    let settings = args.request.request()?;
    let engine = args.model.load()?;
    require_chat_template(&engine, "chat")?;
    let mut lines = Lines::open()?;
    if lines.is_typed() {
        note(format!("{} · /help lists commands · Ctrl-C stops a reply · Ctrl-D leaves", engine.name()));
    }
    let mut conversation = Conversation::start(engine, settings, &args, lines.interrupt())?;

    let mut attention = false;
    while let Some(text) = lines.read()? {
        let result = match Line::parse(&text) {
            Ok(Line::Quit) => break,
            line => line.and_then(|line| conversation.take(line)),
        };
        match result {
            Ok(status) => attention |= status == Status::Attention,
            Err(error) if lines.is_typed() && !error.is::<ClosedPipe>() => drop(outcome::report(&error)),
            // A script must not go on as if a refused ban were in force.
            Err(error) => return Err(error),
        }
    }
    Ok(Status::attention_if(attention && !lines.is_typed()))
}
