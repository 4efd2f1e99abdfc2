//! `pellucid neighbors`.

use pellucid_engine::NeighborQuery;

use crate::flags::{ModelFlags, QueryFlags};
use crate::outcome::{Outcome, Status};
use crate::terminal::style::{ACCENT, DIM};
use crate::terminal::{Out, Table, bar, note, quoted, quoted_bytes, styled};

const EXAMPLES: &str = "\
A bare word means its form with a space before it. Quotes give exact text, and #42 is the token with that id.

Examples:
  pellucid neighbors blue
  pellucid neighbors \"king - man + woman\" -m openai-community/gpt2";

/// List the tokens nearest to a word, or to a sum of words, in embedding space
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A word, or words joined by + and -
    #[arg(value_name = "EXPR", required = true)]
    expression: Vec<String>,
    #[command(flatten)]
    query: QueryFlags<NeighborQuery>,
    /// Print {"neighbors", "terms"} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
}

pub fn run(args: Args) -> Outcome {
    let query = args.query.query()?;
    let engine = args.model.load()?;
    let found = engine.neighbors(&args.expression.join(" "), query.top)?;
    for term in found.terms.iter().filter(|term| term.tokens.len() > 1) {
        let pieces: Vec<_> = term.tokens.iter().map(|token| quoted_bytes(&token.bytes)).collect();
        note(format!("{} is not one token, so it is the mean of {}", quoted(&term.text), pieces.join(" ")));
    }

    let mut out = Out::stdout();
    if args.json {
        out.json(&found)?;
        return Ok(Status::Done);
    }
    let mut table = Table::new(["token", ">id", ">similarity", ""]);
    for near in &found.neighbors {
        let name = quoted_bytes(&engine.tokenizer().token(near.id).bytes);
        let cells = [name.into(), styled(DIM, near.id.to_string()), format!("{:.4}", near.similarity).into()];
        table.row(
            cells.into_iter().chain(out.is_terminal().then(|| styled(ACCENT, bar(near.similarity, 30)))),
        );
    }
    out.write(table)?;
    Ok(Status::Done)
}
