//! `pellucid score`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_engine::{Score, Tokenizer};

use crate::flags::{EditsOnly, ModelFlags, PromptFlags, RequestFlags, read_input};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::numbers::{counted, grouped, percent};
use crate::terminal::style::{ACCENT, BOLD, DIM};
use crate::terminal::{Out, Styled, Table, bar, quoted, quoted_bytes, styled, with_spinner};

/// Show how likely the model finds each token of a text, and the text's perplexity
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    text: PromptFlags,
    /// Score the token ids in a file: a JSON list, or numbers between spaces or commas
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "file"])]
    ids: Option<PathBuf>,
    /// Print {"tokens", "perplexity"} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    request: RequestFlags<EditsOnly>,
}

pub fn run(args: Args) -> Outcome {
    // A fault in the input is found before the model loads.
    let given = args.ids.as_deref().map(read_ids).transpose()?;
    let text = if given.is_none() { args.text.text()? } else { String::new() };
    let fields = args.request.request()?;
    let engine = args.model.load()?.edited(&fields)?;
    let ids = match given {
        Some(ids) => ids,
        None if text.is_empty() => engine.tokenize(&text)?,
        None => engine.prompt(&pellucid_engine::Request::raw(text))?.token_ids,
    };
    let score = with_spinner("scoring", || engine.score(&ids))?;

    let mut out = Out::stdout();
    if args.json {
        out.json(&score)?;
    } else {
        out.write(table(&score, engine.tokenizer(), out.is_terminal()))?;
        out.line(perplexity(&score))?;
    }
    Ok(Status::Done)
}

fn read_ids(path: &Path) -> Result<Vec<u32>> {
    let text = read_input(path)?;
    let list = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&text);
    let words = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let refuse = |word: &str| {
        let word = quoted(&word.chars().take(40).collect::<String>());
        bad_input(format!("{} has {word}, which is not a token id\n  for text, use --file", path.display()))
    };
    words.map(|word| word.parse().map_err(|_| refuse(word))).collect()
}

fn table(score: &Score, tokenizer: &Tokenizer, bars: bool) -> Table {
    /// A surprise of this many bits fills the bar, at a column a bit.
    const FULL_BAR: usize = 20;
    let surprise = if bars { "surprise" } else { "" };
    let mut table = Table::new(["token", ">id", ">logprob", ">probability", ">rank", ">entropy", surprise]);
    for token in &score.tokens {
        let name = quoted_bytes(&tokenizer.token(token.id).bytes);
        let mut row = vec![name.into(), styled(DIM, token.id.to_string())];
        if let (Some(logprob), Some(rank), Some(entropy)) = (token.logprob, token.rank, token.entropy_bits) {
            let figures =
                [format!("{logprob:.4}"), percent(logprob.exp()), grouped(rank), format!("{entropy:.2}")];
            row.extend(figures.map(Styled::from));
            let bits = -logprob / std::f64::consts::LN_2;
            row.extend(bars.then(|| styled(ACCENT, bar(bits / FULL_BAR as f64, FULL_BAR))));
        }
        table.row(row);
    }
    table
}

fn perplexity(score: &Score) -> Styled {
    match score.perplexity {
        Some(perplexity) => {
            let (scored, bits) = (counted(score.tokens.len() - 1, "token"), perplexity.log2());
            let detail = format!(" over {scored}, or {bits:.3} bits a token");
            Styled::from("\nperplexity ").with(BOLD, format!("{perplexity:.3}")).plain(detail)
        }
        None => "\nno perplexity: the only token has nothing before it".into(),
    }
}
