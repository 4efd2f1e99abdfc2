//! `pellucid attention`.

use pellucid_engine::{Attention, AttentionQuery};

use crate::flags::{QueryFlags, SubjectFlags};
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::percent;
use crate::terminal::style::{ACCENT, BOLD, DIM};
use crate::terminal::{Out, Styled, Table, bar, quoted_bytes, styled, with_spinner};

const EXAMPLES: &str = "\
One row of weights is listed token by token; of several, each row's strongest tokens are.
--mean is implied unless --layer, --head or --json is given.

Examples:
  pellucid attention \"The cat sat down because it\" --skip-first
  pellucid attention \"The cat sat down because it\" --layer 4 --head 3";

/// How many tokens stand for a row, where there are several rows.
const STRONGEST: usize = 4;

/// Show what a token attends to, by layer and head
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    query: QueryFlags<AttentionQuery>,
    /// Print {"tokens", "layers", "heads", "weights"} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: SubjectFlags,
}

pub fn run(args: Args) -> Outcome {
    let given = |name| args.query.given.contains_key(name);
    let mean = given("mean") || !(given("layer") || given("head") || args.json);
    let query = args.query.query()?.mean(mean);
    let (engine, ids) = args.subject.load()?;
    let attention = with_spinner("running", || engine.attention(&ids, &query))?;

    let mut out = Out::stdout();
    if args.json {
        out.json(&attention)?;
        return Ok(Status::Done);
    }
    let position = attention.tokens.len() - 1;
    let name = styled(BOLD, quoted_bytes(&attention.tokens[position].bytes));
    out.line(name.plain(format!(", at position {position}, attends to\n")))?;
    match attention.weights.as_slice() {
        [rows] if rows.len() == 1 => out.write(by_token(&attention, &rows[0], out.is_terminal()))?,
        _ => out.write(by_row(&attention, mean))?,
    }
    if let Some(first) = attention.recurrent_layers.first() {
        let others = attention.recurrent_layers.len() - 1;
        out.line(styled(DIM, format!("\nLayer {first} and {others} more keep a state instead of attending, so they have no weights.")))?;
    }
    Ok(Status::Done)
}

fn by_token(attention: &Attention, weights: &[f32], bars: bool) -> Table {
    let mut table = Table::new([">position", "token", ">weight", ""]);
    for (position, (token, &weight)) in attention.tokens.iter().zip(weights).enumerate() {
        let cells = [
            styled(DIM, position.to_string()),
            quoted_bytes(&token.bytes).into(),
            percent(weight.into()).into(),
        ];
        table.row(cells.into_iter().chain(bars.then(|| styled(ACCENT, bar(weight.into(), 40)))));
    }
    table
}

fn by_row(attention: &Attention, mean: bool) -> Table {
    let places =
        (1..=STRONGEST.min(attention.tokens.len())).flat_map(|place| [format!("#{place}"), ">".to_owned()]);
    let mut table = Table::new([">layer", ">head"].map(String::from).into_iter().chain(places));
    for (layer, rows) in attention.layers.iter().zip(&attention.weights) {
        for (head, weights) in attention.heads.iter().zip(rows) {
            let mut positions: Vec<usize> = (0..weights.len()).collect();
            positions.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
            let strongest = positions.into_iter().take(STRONGEST).flat_map(|at| {
                let name =
                    Styled::from(quoted_bytes(&attention.tokens[at].bytes)).with(DIM, format!("@{at}"));
                [name, percent(weights[at].into()).into()]
            });
            let head = if mean { "mean".to_owned() } else { head.to_string() };
            table.row([layer.to_string(), head].map(Styled::from).into_iter().chain(strongest));
        }
    }
    table
}
