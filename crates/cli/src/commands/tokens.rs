//! `pellucid tokens`.

use anyhow::Result;
use pellucid_engine::Token;
use serde::Serialize;

use crate::flags::{self, DEFAULT_MODEL, PriceFlags, PromptFlags};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::numbers::{cost, counted, grouped};
use crate::terminal::style::{BOLD, DIM, PLAIN, marked};
use crate::terminal::{Out, Styled, Table, error, quoted_bytes, styled};

const EXAMPLES: &str = "\
Examples:
  pellucid tokens \"Hello, world!\"
  pellucid tokens -f report.txt -m o200k_base -m openai-community/gpt2 --count --price-in 2.50";

/// Split a text into tokens, with their ids, count and cost. No weights are needed
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    text: PromptFlags,
    /// A model, or OpenAI's cl100k_base or o200k_base; repeat it to compare tokenizers
    #[arg(short, long, env = "PELLUCID_MODEL", hide_env_values = true, default_value = DEFAULT_MODEL)]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    model: Vec<String>,
    /// Print the totals without the tokens
    #[arg(long, conflicts_with = "json")]
    count: bool,
    /// Exit with 3 if there are more tokens than this
    #[arg(long, value_name = "TOKENS", value_parser = flags::count, allow_negative_numbers = true)]
    limit: Option<usize>,
    /// Print [{"model", "count", "tokens"}] as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    prices: PriceFlags,
}

#[derive(Serialize)]
struct Split<'a> {
    model: &'a str,
    count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_in: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_out: Option<f64>,
    tokens: Vec<Token>,
}

pub fn run(args: Args) -> Outcome {
    let (text, prices) = (args.text.text()?, args.prices);
    let mut splits = Vec::new();
    for model in args.model.iter().map(|name| flags::or_default_model(name)) {
        let (count, tokens) = tokenize(model, &text, !args.count)?;
        let (cost_in, cost_out) =
            (prices.price_in.and(prices.cost(count, 0)), prices.price_out.and(prices.cost(0, count)));
        splits.push(Split { model, count, cost_in, cost_out, tokens });
    }

    let mut out = Out::stdout();
    if args.json {
        out.json(&splits)?;
    } else {
        for Split { model, tokens, .. } in splits.iter().filter(|split| !args.count && split.count > 0) {
            if splits.len() > 1 {
                out.line(styled(BOLD, *model))?;
            }
            let colorful = out.is_terminal() && out.has_color();
            out.line(if colorful { ribbon(tokens, out.width()) } else { list(tokens).into() })?;
        }
        out.write(totals(&splits, text.chars().count(), prices))?;
    }

    let limit = args.limit.unwrap_or(usize::MAX);
    let over: Vec<_> = splits.iter().filter(|split| split.count > limit).collect();
    for Split { model, count, .. } in &over {
        error(format!(
            "the text has {} in {model}, but --limit is {}",
            counted(*count, "token"),
            grouped(limit)
        ));
    }
    Ok(Status::attention_if(!over.is_empty()))
}

/// The count, and the tokens if they are `wanted`.
fn tokenize(model: &str, text: &str, wanted: bool) -> Result<(usize, Vec<Token>)> {
    let encoding = match model {
        "cl100k_base" => tiktoken_rs::cl100k_base_singleton(),
        "o200k_base" => tiktoken_rs::o200k_base_singleton(),
        _ => {
            let tokenizer = flags::builder(model).load_tokenizer()?;
            let ids = tokenizer.tokenize(text);
            return Ok((ids.len(), ids.iter().filter(|_| wanted).map(|&id| tokenizer.token(id)).collect()));
        }
    };
    let unsplittable = |error| bad_input(format!("{model} cannot split this text: {error}"));
    let (ids, _) = encoding.encode(text, &encoding.special_tokens()).map_err(unsplittable)?;
    let tokens = ids.iter().filter(|_| wanted).map(|&id| Ok(Token::new(id, &encoding.decode_bytes(&[id])?)));
    Ok((ids.len(), tokens.collect::<Result<_>>()?))
}

fn list(tokens: &[Token]) -> Table {
    let mut table = Table::new([">id", "token"]);
    tokens.iter().for_each(|token| table.row([token.id.to_string(), quoted_bytes(&token.bytes)]));
    table
}

/// The tokens side by side in alternating colours, each with its id beneath.
fn ribbon(tokens: &[Token], width: usize) -> Styled {
    const COLORS: [u8; 4] = [153, 223, 189, 194];
    let (mut shown, mut pieces, mut ids, mut used) = (Styled::default(), Styled::default(), String::new(), 0);
    let mut end_line = |pieces: Styled, ids: String| {
        shown.append(pieces.plain("\n").with(DIM, ids.trim_end()).plain("\n"));
    };
    for (token, color) in tokens.iter().zip(COLORS.into_iter().cycle()) {
        let quoted = quoted_bytes(&token.bytes);
        let (piece, id) = (styled(marked(color), &quoted[1..quoted.len() - 1]), token.id.to_string());
        let columns = piece.width().max(id.len()) + 1;
        if used > 0 && used + columns > width {
            end_line(std::mem::take(&mut pieces), std::mem::take(&mut ids));
            used = 0;
        }
        let padding = " ".repeat(columns - piece.width());
        pieces.append(piece.with(PLAIN, padding));
        ids += &format!("{id:columns$}");
        used += columns;
    }
    end_line(pieces, ids);
    shown
}

fn totals(splits: &[Split<'_>], characters: usize, prices: PriceFlags) -> Table {
    let costs = [prices.price_in.and(Some(">cost as input")), prices.price_out.and(Some(">cost as output"))];
    let mut table = Table::new(
        ["model", ">tokens", ">characters a token"].into_iter().chain(costs.into_iter().flatten()),
    );
    for split in splits {
        let density = (split.count > 0).then(|| format!("{:.2}", characters as f64 / split.count as f64));
        let cells =
            [split.model.into(), styled(BOLD, grouped(split.count)), density.unwrap_or_default().into()];
        let costs = [split.cost_in, split.cost_out].into_iter().flatten().map(|amount| cost(amount).into());
        table.row(cells.into_iter().chain(costs));
    }
    table
}
