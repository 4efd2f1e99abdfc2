//! `pellucid lens`.

use pellucid_engine::{Lens, LensQuery, Prediction, Tokenizer};

use crate::flags::{QueryFlags, SubjectFlags};
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::percent;
use crate::terminal::style::{ACCENT, DIM, PLAIN};
use crate::terminal::{Out, Table, quoted_bytes, styled, with_spinner};

/// Show what each layer would predict for the next token (the logit lens)
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  pellucid lens \"The capital of France is\" --top 3")]
pub struct Args {
    #[command(flatten)]
    query: QueryFlags<LensQuery>,
    /// Print {"layers"} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: SubjectFlags,
}

pub fn run(args: Args) -> Outcome {
    let query = args.query.query()?;
    let (engine, ids) = args.subject.load()?;
    let lens = with_spinner("running", || engine.lens(&ids, query.top))?;
    let mut out = Out::stdout();
    if args.json {
        out.json(&lens)?
    } else {
        out.write(table(&lens, engine.tokenizer(), query.top))?
    }
    Ok(Status::Done)
}

/// The model's own prediction is marked wherever it appears.
fn table(lens: &Lens, tokenizer: &Tokenizer, top: usize) -> Table {
    let own = lens.layers.last().and_then(|layer| layer.top.first()).map(|guess| guess.id);
    let places = (1..=top).flat_map(|place| [format!("#{place}"), ">".to_owned()]);
    let mut table = Table::new([">layer", ">bits"].map(String::from).into_iter().chain(places));
    let cells = |guess: &Prediction| {
        let style = if Some(guess.id) == own { ACCENT.bold() } else { PLAIN };
        [
            styled(style, quoted_bytes(&tokenizer.token(guess.id).bytes)),
            styled(DIM, percent(guess.probability)),
        ]
    };
    for (index, layer) in lens.layers.iter().enumerate() {
        let start = [index.to_string().into(), styled(DIM, format!("{:.2}", layer.entropy_bits))];
        table.row(start.into_iter().chain(layer.top.iter().flat_map(cells)));
    }
    table
}
